#include "host/qemu/disk-match.h"

#include <string.h>

typedef struct {
  const GPtrArray *disks;
  const KpDiskReading *readings;
  guint n_readings;
  int *matches;
  gboolean *is_taken; /* By reading. */
} Matching;

static const KpDiskSettings *
get_settings (const Matching *self, guint disk)
{
  return &((const KpDisk *) self->disks->pdata[disk])->settings;
}

static gboolean
could_be (const Matching *self, guint disk, guint reading)
{
  const KpDiskAddress *ours = &get_settings (self, disk)->address;
  const KpDiskAddress *theirs = &self->readings[reading].address;

  return self->matches[disk] == KP_NO_MATCH && !self->is_taken[reading] &&
         ours->bus != KP_BUS_OTHER && ours->bus == theirs->bus &&
         (ours->pci[0] == '\0' || g_str_equal (ours->pci, theirs->pci)) &&
         (ours->unit[0] == '\0' || g_str_equal (ours->unit, theirs->unit));
}

static gboolean
is_whole (const KpDiskAddress *address)
{
  return address->pci[0] != '\0' && (address->bus == KP_BUS_VIRTIO || address->unit[0] != '\0');
}

static void
pair (Matching *self, guint disk, guint reading)
{
  self->matches[disk] = (int) reading;
  self->is_taken[reading] = TRUE;
}

/* Returns: how many it could be. @first: (out): the one with the lowest address. */
static guint
count_candidates (const Matching *self, guint disk, guint *first)
{
  guint count = 0;

  for (guint i = 0; i < self->n_readings; i++)
    if (could_be (self, disk, i) &&
        (count++ == 0 ||
         strcmp (self->readings[i].address.pci, self->readings[*first].address.pci) < 0))
      *first = i;
  return count;
}

/* Returns: how many disks the reading could be of. @are_ranked: (out): whether QEMU gives all of
 * those their slots in order, and @disk first. */
static guint
count_rivals (const Matching *self, guint disk, guint reading, gboolean *are_ranked)
{
  const guint rank = get_settings (self, disk)->rank;
  guint count = 0;

  *are_ranked = self->readings[reading].address.bus == KP_BUS_VIRTIO && rank != 0;
  for (guint i = 0; i < self->disks->len; i++) {
    if (could_be (self, i, reading)) {
      count++;
      *are_ranked &= get_settings (self, i)->rank >= rank;
    }
  }
  return count;
}

/* Returns: whether it has paired any. */
static gboolean
pair_the_certain (Matching *self, gboolean needs_whole_address)
{
  gboolean has_paired = FALSE;

  for (guint disk = 0; disk < self->disks->len; disk++) {
    guint reading = 0;
    const guint n_candidates = count_candidates (self, disk, &reading);
    gboolean are_ranked;

    if (needs_whole_address
            ? n_candidates == 1 && is_whole (&get_settings (self, disk)->address)
            : n_candidates > 0 && count_rivals (self, disk, reading, &are_ranked) == n_candidates &&
                  (n_candidates == 1 || are_ranked)) {
      pair (self, disk, reading);
      has_paired = TRUE;
    }
  }
  return has_paired;
}

void
kp_disks_match (const GPtrArray *disks, const KpDiskReading *readings, guint n_readings,
                int *matches)
{
  g_autofree gboolean *is_taken = g_new0 (gboolean, n_readings);
  Matching self = { disks, readings, n_readings, matches, is_taken };

  for (guint i = 0; i < disks->len; i++)
    matches[i] = KP_NO_MATCH;
  pair_the_certain (&self, TRUE);
  while (pair_the_certain (&self, FALSE))
    continue;
}
