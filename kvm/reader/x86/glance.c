#include "kvm/reader/x86/glance.h"

#include <string.h>

#include "src/base/compare.h"

#define LINE_SIZE 256ull
#define MAX_LINES 32768
#define MAX_LINES_PER_TRIP (KP_MAX_READ_SIZE / LINE_SIZE - 1)
#define MAX_PIECES_OF_LINES (KP_MAX_RAM_PIECES - 2 * KP_GLANCE_MAX_WATCHES)

/* A task moves among a few places, so a line stays on a trail for so many glances without use. */
#define MAX_AGE 6

typedef struct {
  guint64 gpa;
  guint32 age;   /* 0 once it has been read. */
  guint32 place; /* Of its bytes, once it has been fetched. */
  gboolean is_resident;
} Line;

struct _KpTrail {
  GArray *lines;
  guint max_lines;
};

struct _KpGlance {
  KpMachine machine;
  KpMemory *memory;
  GArray *lines; /* Those from @n_fetched on are wanted. */
  guint n_fetched;
  GHashTable *indexes; /* A line's address to its index, from 1. */
  GByteArray *bytes;
  guint n_trips_left;
  gboolean has_failed;

  KpRamPiece watches[KP_GLANCE_MAX_WATCHES];
  guint64 watched[KP_GLANCE_MAX_WATCHES];
  guint n_watches;
  gboolean has_watched;
  gboolean has_changed;
};

typedef struct {
  KpRamPiece pieces[KP_MAX_RAM_PIECES];
  guint8 are_whole[KP_MAX_RAM_PIECES];
  guint n_pieces;
  gsize size;
} Trip;

KpTrail *
kp_trail_new (guint max_lines)
{
  return g_memdup2 (&(KpTrail){ g_array_new (FALSE, FALSE, sizeof (Line)), max_lines },
                    sizeof (KpTrail));
}

KpTrail *
kp_trail_copy (const KpTrail *self, guint max_lines)
{
  return g_memdup2 (&(KpTrail){ g_array_copy (self->lines), max_lines }, sizeof (KpTrail));
}

void
kp_trail_free (KpTrail *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->lines);
  g_free (self);
}

static Line *
get_line (const KpGlance *self, guint index)
{
  return &g_array_index (self->lines, Line, index);
}

/* Returns: its index from 1, or 0 if there is no room for it. */
static guint
want_line (KpGlance *self, guint64 gpa, guint age)
{
  gpointer key = GSIZE_TO_POINTER (gpa / LINE_SIZE);
  const guint index = GPOINTER_TO_UINT (g_hash_table_lookup (self->indexes, key));

  if (index != 0 || self->lines->len == MAX_LINES)
    return index;
  g_array_append_vals (self->lines, &(Line){ gpa - gpa % LINE_SIZE, age }, 1);
  g_hash_table_insert (self->indexes, key, GUINT_TO_POINTER (self->lines->len));
  return self->lines->len;
}

static void
want_physical (KpGlance *self, guint64 gpa, gsize size)
{
  for (gsize done = 0; done < size; done += LINE_SIZE - (gpa + done) % LINE_SIZE)
    want_line (self, gpa + done, MAX_AGE);
}

static void
add_piece (Trip *trip, KpRamPiece piece)
{
  trip->pieces[trip->n_pieces++] = piece;
  trip->size += piece.size;
}

/* Neighbours in one page make one piece. Until they have come, a line's place is its piece's.
 * Returns: the index after the last that it took. */
static guint
add_wanted_lines (const KpGlance *self, Trip *trip)
{
  const guint end = MIN (self->lines->len, self->n_fetched + MAX_LINES_PER_TRIP);
  guint i;

  for (i = self->n_fetched; i < end && trip->n_pieces < MAX_PIECES_OF_LINES; i++) {
    Line *line = get_line (self, i);

    if (i > self->n_fetched && line->gpa % KP_PAGE_SIZE != 0 &&
        line[-1].gpa + LINE_SIZE == line->gpa) {
      trip->pieces[trip->n_pieces - 1].size += LINE_SIZE;
      trip->size += LINE_SIZE;
    } else {
      add_piece (trip, (KpRamPiece){ line->gpa, LINE_SIZE });
    }
    line->place = trip->n_pieces - 1;
  }
  return i;
}

/* Returns: where the next piece's bytes begin. */
static gsize
take_watch (KpGlance *self, guint watch, gboolean is_whole, gsize place)
{
  guint64 value = 0;

  memcpy (&value, self->bytes->data + place, self->watches[watch].size);
  if (!self->has_watched)
    self->watched[watch] = value;
  self->has_changed |= !is_whole || value != self->watched[watch];
  return place + self->watches[watch].size;
}

static void
make_trip (KpGlance *self)
{
  const guint n_ahead = self->has_watched ? 0 : self->n_watches;
  gsize place = self->bytes->len;
  Trip trip;
  guint end;

  trip.n_pieces = trip.size = 0;
  for (guint i = 0; i < n_ahead; i++)
    add_piece (&trip, self->watches[i]);
  end = add_wanted_lines (self, &trip);
  for (guint i = self->n_watches; i-- > 0;)
    add_piece (&trip, self->watches[i]);

  g_byte_array_set_size (self->bytes, place + trip.size);
  self->machine.gather (self->machine.data, trip.pieces, trip.n_pieces, self->bytes->data + place,
                        trip.are_whole);
  self->n_trips_left--;

  for (guint i = 0; i < n_ahead; i++)
    place = take_watch (self, i, trip.are_whole[i], place);
  self->has_watched = self->n_watches > 0;
  for (; self->n_fetched < end; self->n_fetched++, place += LINE_SIZE) {
    Line *line = get_line (self, self->n_fetched);

    line->is_resident = trip.are_whole[line->place];
    line->place = place;
  }
  for (guint i = self->n_watches; i-- > 0;)
    place = take_watch (self, i, trip.are_whole[trip.n_pieces - 1 - i], place);
}

/* Returns: (transfer none) (nullable): the bytes from @gpa to the end of its line. */
static const guint8 *
use_line (KpGlance *self, guint64 gpa)
{
  const guint index = want_line (self, gpa, 0);
  Line *line;

  while (index > self->n_fetched && self->n_trips_left > 0)
    make_trip (self);
  if (index == 0)
    return NULL;
  line = get_line (self, index - 1);
  line->age = 0;
  return line->is_resident ? self->bytes->data + line->place + gpa % LINE_SIZE : NULL;
}

static gboolean
read_lines (gpointer data, guint64 gpa, void *buffer, gsize size)
{
  if (gpa % LINE_SIZE + size > LINE_SIZE)
    want_physical (data, gpa, size);
  for (gsize done = 0, part; done < size; done += part) {
    const guint8 *bytes = use_line (data, gpa + done);

    if (bytes == NULL) {
      memset (buffer, 0, size);
      return FALSE;
    }
    part = MIN (size - done, LINE_SIZE - (gpa + done) % LINE_SIZE);
    memcpy ((guint8 *) buffer + done, bytes, part);
  }
  return TRUE;
}

KpGlance *
kp_glance_new (const KpMachine *machine, const KpGuestLayout *layout)
{
  KpGlance *self = g_new (KpGlance, 1);

  *self = (KpGlance){ *machine,
                      kp_memory_new_uncached (&(KpMachine){ read_lines, .data = self }, layout),
                      g_array_new (FALSE, FALSE, sizeof (Line)),
                      .indexes = g_hash_table_new (NULL, NULL), .bytes = g_byte_array_new () };
  return self;
}

void
kp_glance_free (KpGlance *self)
{
  if (self == NULL)
    return;
  g_byte_array_unref (self->bytes);
  g_hash_table_unref (self->indexes);
  g_array_unref (self->lines);
  kp_memory_free (self->memory);
  g_free (self);
}

void
kp_glance_begin (KpGlance *self, const KpTrail *trail, guint max_trips)
{
  g_hash_table_remove_all (self->indexes);
  *self = (KpGlance){ self->machine,
                      self->memory,
                      g_array_set_size (self->lines, 0),
                      .indexes = self->indexes,
                      .bytes = g_byte_array_set_size (self->bytes, 0),
                      .n_trips_left = max_trips };
  for (guint i = 0; trail != NULL && i < trail->lines->len; i++) {
    const Line *line = &g_array_index (trail->lines, Line, i);

    want_line (self, line->gpa, line->age + 1);
  }
}

gboolean
kp_glance_has_trips_left (const KpGlance *self)
{
  return self->n_trips_left > 0;
}

static int
compare_addresses (gconstpointer left, gconstpointer right)
{
  return kp_compare_u64_keys (left, right, NULL);
}

void
kp_glance_leave_trail (const KpGlance *self, KpTrail *trail)
{
  g_array_set_size (trail->lines, 0);
  for (guint age = 0; age < MAX_AGE; age++)
    for (guint i = 0; i < self->lines->len && trail->lines->len < trail->max_lines; i++)
      if (get_line (self, i)->age == age)
        g_array_append_vals (trail->lines, get_line (self, i), 1);
  g_array_sort (trail->lines, compare_addresses);
}

void
kp_glance_want (KpGlance *self, guint64 gva, gsize size)
{
  for (gsize done = 0, part; done < size; done += part) {
    guint64 gpa;

    part = MIN (size - done, KP_PAGE_SIZE - (gva + done) % KP_PAGE_SIZE);
    if (kp_memory_translate (self->memory, gva + done, &gpa))
      want_physical (self, gpa, part);
  }
}

/* What is already here was read before the watch began, and so proves nothing. */
void
kp_glance_watch (KpGlance *self, guint64 gva, gsize size)
{
  guint64 gpa = 0;

  g_assert (self->n_watches < KP_GLANCE_MAX_WATCHES && size <= sizeof *self->watched);
  if (!kp_memory_translate (self->memory, gva, &gpa) || gpa % size != 0 || self->n_fetched > 0)
    self->has_changed = TRUE;
  else
    self->watches[self->n_watches++] = (KpRamPiece){ gpa, size };
}

gboolean
kp_glance_is_steady (const KpGlance *self, guint64 values[KP_GLANCE_MAX_WATCHES])
{
  memcpy (values, self->watched, sizeof self->watched);
  return self->has_watched && !self->has_changed;
}

KpMemory *
kp_glance_get_memory (const KpGlance *self)
{
  return self->memory;
}

static guint64
read_number (KpGlance *self, guint64 gva, gsize size)
{
  guint64 number = 0;

  if (kp_memory_read (self->memory, gva, &number, size))
    return number;
  self->has_failed = TRUE;
  return 0;
}

guint64
kp_glance_u64 (KpGlance *self, guint64 gva)
{
  return read_number (self, gva, sizeof (guint64));
}

guint32
kp_glance_u32 (KpGlance *self, guint64 gva)
{
  return read_number (self, gva, sizeof (guint32));
}

guint8
kp_glance_u8 (KpGlance *self, guint64 gva)
{
  return read_number (self, gva, sizeof (guint8));
}

gboolean
kp_glance_take_failure (KpGlance *self)
{
  const gboolean has_failed = self->has_failed;

  self->has_failed = FALSE;
  return has_failed;
}
