#include "kvm/probe/ram.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

#include "src/base/error.h"
#include "src/base/fd.h"

#define PAGEMAP_PRESENT (1ull << 63)
#define MAX_PAGES (KP_MAX_READ_SIZE / KP_PAGE_SIZE + 1)

struct _KpRam {
  pid_t pid;
  int pagemap_fd; /* Tied to the address space: once that ends, no page is resident. */
  KpFindSlot find_slot;
  gpointer data;
  guint64 bytes_read;
};

KpRam *
kp_ram_open (pid_t pid, KpFindSlot find_slot, gpointer data, GError **error)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/pagemap", pid);
  const int fd = open (path, O_RDONLY | O_CLOEXEC);
  KpRam *self;

  if (fd < 0) {
    kp_fail_errno (error, "%s can't be opened", path);
    return NULL;
  }
  self = g_new0 (KpRam, 1);
  self->pid = pid;
  self->pagemap_fd = fd;
  self->find_slot = find_slot;
  self->data = data;
  return self;
}

void
kp_ram_free (KpRam *self)
{
  if (self == NULL)
    return;
  kp_clear_fd (&self->pagemap_fd);
  g_free (self);
}

/* Unlike /proc/PID/mem, this call refuses the registers of a device that is passed through. */
static gboolean
copy (KpRam *self, guint64 hva, guint8 *buffer, gsize size)
{
  const struct iovec local = { buffer, size };
  const struct iovec remote = { GSIZE_TO_POINTER (hva), size };
  const gssize copied = process_vm_readv (self->pid, &local, 1, &remote, 1, 0);

  self->bytes_read += MAX (copied, 0);
  return copied == (gssize) size;
}

static gboolean
copy_resident (KpRam *self, guint64 hva, guint8 *buffer, gsize size)
{
  const guint64 first_page = hva / KP_PAGE_SIZE;
  const gsize n_pages = (hva + size - 1) / KP_PAGE_SIZE - first_page + 1;
  guint64 entries[MAX_PAGES];
  gboolean is_whole = TRUE;

  if (pread (self->pagemap_fd, entries, n_pages * sizeof *entries,
             (off_t) (first_page * sizeof *entries)) != (gssize) (n_pages * sizeof *entries))
    return FALSE;

  for (gsize from = 0, to = 0; from < n_pages; from = to + 1) {
    const guint64 start = MAX (hva, (first_page + from) * KP_PAGE_SIZE);
    guint64 end;

    for (to = from; to < n_pages && (entries[to] & PAGEMAP_PRESENT);)
      to++;
    end = MIN (hva + size, (first_page + to) * KP_PAGE_SIZE);
    if (to > from)
      is_whole &= copy (self, start, buffer + (start - hva), end - start);
    is_whole &= to == n_pages;
  }
  return is_whole;
}

gboolean
kp_ram_read (KpRam *self, guint64 gpa, void *buffer, gsize size)
{
  gboolean is_whole = TRUE;
  guint64 end;
  KpSlot slot;

  g_assert (size <= KP_MAX_READ_SIZE);
  memset (buffer, 0, size);
  if (!g_uint64_checked_add (&end, gpa, size))
    return FALSE;

  for (guint64 at = gpa; at < end;) {
    guint64 from, to;

    /* KVM's tree can be caught while it changes, and then gives a slot that is no answer. */
    if (!self->find_slot (self->data, at, &slot) || slot.gpa >= end || slot.gpa + slot.size <= at)
      return FALSE;
    from = MAX (at, slot.gpa);
    to = MIN (end, slot.gpa + slot.size);
    is_whole &= from == at;
    is_whole &= copy_resident (self, slot.hva + (from - slot.gpa), (guint8 *) buffer + (from - gpa),
                               to - from);
    at = to;
  }
  return is_whole;
}

/* What the last piece has shown, since the next mostly lies near it. */
typedef struct {
  KpSlot slot;
  guint64 page; /* Of QEMU's; 0 for none. */
  gboolean is_resident;
} Lookup;

/* Returns: 0 unless that page is resident. */
static guint64
find_resident_hva (const KpRam *self, guint64 gpa, Lookup *last)
{
  guint64 hva, entry;

  if (gpa - last->slot.gpa >= last->slot.size &&
      (!self->find_slot (self->data, gpa, &last->slot) || gpa - last->slot.gpa >= last->slot.size))
    return 0;
  hva = last->slot.hva + (gpa - last->slot.gpa);
  if (hva / KP_PAGE_SIZE != last->page) {
    last->page = hva / KP_PAGE_SIZE;
    last->is_resident = pread (self->pagemap_fd, &entry, sizeof entry,
                               (off_t) (last->page * sizeof entry)) == sizeof entry &&
                        (entry & PAGEMAP_PRESENT);
  }
  return last->is_resident ? hva : 0;
}

void
kp_ram_gather (KpRam *self, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes,
               guint8 *are_whole)
{
  struct iovec locals[KP_MAX_RAM_PIECES], remotes[KP_MAX_RAM_PIECES];
  Lookup last = { 0 };
  guint n_resident = 0;
  gssize copied;

  g_assert (n_pieces <= KP_MAX_RAM_PIECES);
  for (guint i = 0; i < n_pieces; bytes += pieces[i++].size) {
    const guint64 hva = find_resident_hva (self, pieces[i].gpa, &last);

    are_whole[i] = hva != 0;
    locals[n_resident] = (struct iovec){ bytes, pieces[i].size };
    remotes[n_resident] = (struct iovec){ GSIZE_TO_POINTER (hva), pieces[i].size };
    n_resident += are_whole[i];
  }
  if (n_resident == 0)
    return;
  copied = process_vm_readv (self->pid, locals, n_resident, remotes, n_resident, 0);
  self->bytes_read += MAX (copied, 0);

  /* The call ends at the first piece that it can't copy. */
  for (guint i = 0; i < n_pieces; i++) {
    copied -= are_whole[i] ? (gssize) pieces[i].size : 0;
    are_whole[i] &= copied >= 0;
  }
}

guint64
kp_ram_get_bytes_read (const KpRam *self)
{
  return self->bytes_read;
}
