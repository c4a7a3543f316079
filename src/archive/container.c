#include "src/archive/container.h"

#include "src/base/encode.h"
#include "src/profile/chunk.h"
#include "src/profile/format.h"

#define MAGIC "KVMPARC\n"
#define VERSION 1

/* The types of chunks, beside KP_CHUNK_BALLAST. A section's is the sum of its number and this. */
#define CHUNK_FIRST_SECTION 16
#define CHUNK_END 3

#define PIECE_SIZE (4 << 20)

/* These hold for all the sections together, unpacked. */
#define FREE_SIZE (4 << 20)
#define MAX_PACKING_RATIO 32
#define MAX_SIZE (1 << 30)

struct _KpContainer {
  GBytes *file;
  GBytes *profile;
  GPtrArray *sections; /* Each is an array of KpChunks. Those of one part lie together. */
};

gboolean
kp_archive_has_magic (GBytes *file)
{
  const KpCursor bytes = kp_cursor_for_bytes (file);

  return kp_cursor_starts_with (&bytes, MAGIC, strlen (MAGIC));
}

gboolean
kp_container_fail (GError **error)
{
  return kp_fail (error, KP_ERROR_MALFORMED,
                  "the archive is cut short or damaged; copy it again, or make it anew");
}

static guint64
get_unpacked_limit (guint64 file_size)
{
  return MIN (FREE_SIZE + MAX_PACKING_RATIO * file_size, MAX_SIZE);
}

static gboolean
read_header (KpContainer *self, KpCursor *bytes, GError **error)
{
  guint64 profile_size;
  guint32 version;

  if (!kp_archive_has_magic (self->file) || !kp_cursor_skip (bytes, strlen (MAGIC), NULL) ||
      !kp_cursor_read_u32 (bytes, &version, NULL))
    return kp_container_fail (error);
  if (version != VERSION)
    return kp_fail (
        error, KP_ERROR_UNSUPPORTED,
        "the archive's format is version %u, and this kvmprof reads version %d; upgrade "
        "kvmprof",
        version, VERSION);
  if (!kp_cursor_read_u64 (bytes, &profile_size, NULL) ||
      !kp_cursor_skip (bytes, profile_size, NULL))
    return kp_container_fail (error);
  if (profile_size > 0)
    self->profile = g_bytes_new_from_bytes (self->file, bytes->offset - profile_size, profile_size);
  return TRUE;
}

/* A chunk either goes on with the last section, or begins the next. */
static gboolean
place_chunk (KpContainer *self, const KpChunk *chunk)
{
  const guint section = chunk->type - CHUNK_FIRST_SECTION;
  GPtrArray *sections = self->sections;

  if (section == sections->len % KP_N_ARCHIVE_SECTIONS)
    g_ptr_array_add (sections, g_array_new (FALSE, FALSE, sizeof (KpChunk)));
  else if (sections->len == 0 || section != (sections->len - 1) % KP_N_ARCHIVE_SECTIONS)
    return FALSE;
  g_array_append_vals (sections->pdata[sections->len - 1], chunk, 1);
  return sections->len <= KP_ARCHIVE_MAX_PARTS * KP_N_ARCHIVE_SECTIONS;
}

/* Unlike a profile, an archive is read whole or not at all, since no report could tell which of
 * its names had been lost. */
static gboolean
read_chunks (KpContainer *self, KpCursor *bytes, GError **error)
{
  guint64 unpacked_size = 0;
  gsize skipped_bytes = 0;
  KpChunk chunk;

  while (kp_chunk_next (bytes, &chunk, &skipped_bytes) && skipped_bytes == 0) {
    if (chunk.type == CHUNK_END)
      return (self->sections->len > 0 && self->sections->len % KP_N_ARCHIVE_SECTIONS == 0) ||
             kp_container_fail (error);
    if (chunk.type - CHUNK_FIRST_SECTION >= KP_N_ARCHIVE_SECTIONS) {
      if (chunk.flags & KP_CHUNK_REQUIRED)
        return kp_fail (
            error, KP_ERROR_UNSUPPORTED,
            "the archive has a section that this kvmprof doesn't know; upgrade kvmprof");
      continue;
    }
    if (kp_chunk_get_size (&chunk) > KP_CHUNK_MAX_SIZE || !place_chunk (self, &chunk))
      break;
    unpacked_size += kp_chunk_get_size (&chunk);
    if (unpacked_size > get_unpacked_limit (bytes->size))
      return kp_fail (error, KP_ERROR_LIMIT,
                      "it unpacks to far more than any archive of its size; check where it came "
                      "from");
  }
  return kp_container_fail (error);
}

KpContainer *
kp_container_open (GBytes *file, GError **error)
{
  KpContainer *self = g_new (KpContainer, 1);
  KpCursor bytes = kp_cursor_for_bytes (file);

  *self = (KpContainer){ g_bytes_ref (file), NULL,
                         g_ptr_array_new_with_free_func ((GDestroyNotify) g_array_unref) };
  if (!read_header (self, &bytes, error) || !read_chunks (self, &bytes, error))
    g_clear_pointer (&self, kp_container_free);
  return self;
}

void
kp_container_free (KpContainer *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->sections);
  g_bytes_unref (self->profile);
  g_bytes_unref (self->file);
  g_free (self);
}

GBytes *
kp_container_get_profile (const KpContainer *self)
{
  return self->profile;
}

guint
kp_container_count_parts (const KpContainer *self)
{
  return self->sections->len / KP_N_ARCHIVE_SECTIONS;
}

GBytes *
kp_container_unpack (const KpContainer *self, guint part, KpArchiveSection section, GError **error)
{
  const GArray *chunks = self->sections->pdata[part * KP_N_ARCHIVE_SECTIONS + section];
  g_autoptr (GByteArray) whole = g_byte_array_new ();

  for (guint i = 0; i < chunks->len; i++) {
    g_autoptr (GBytes) piece = kp_chunk_unpack (&g_array_index (chunks, KpChunk, i), NULL);

    if (piece == NULL) {
      kp_container_fail (error);
      return NULL;
    }
    g_byte_array_append (whole, g_bytes_get_data (piece, NULL), g_bytes_get_size (piece));
  }
  return g_byte_array_free_to_bytes (g_steal_pointer (&whole));
}

static gboolean
check_size (guint64 size, GError **error)
{
  return size <= MAX_SIZE ||
         kp_fail (error, KP_ERROR_LIMIT,
                  "its archive would pass the limit of %d MiB; record for less time",
                  MAX_SIZE >> 20);
}

gboolean
kp_container_begin (KpContainerWriter *self, GBytes *profile, GError **error)
{
  const KpCursor bytes = profile != NULL ? kp_cursor_for_bytes (profile) : kp_cursor ("", 0);

  if (!check_size (bytes.size, error))
    return FALSE;
  self->file = g_byte_array_append (g_byte_array_new (), (const guint8 *) MAGIC, strlen (MAGIC));
  kp_encode_u32 (self->file, VERSION);
  kp_encode_u64 (self->file, bytes.size);
  g_byte_array_append (self->file, bytes.data, bytes.size);
  return TRUE;
}

gboolean
kp_container_add (KpContainerWriter *self, KpArchiveSection section, GByteArray *bytes,
                  GError **error)
{
  guint done = 0;

  self->unpacked_size += bytes->len;
  if (!check_size (self->unpacked_size, error))
    return FALSE;
  do {
    const GByteArray piece = { bytes->len > 0 ? bytes->data + done : NULL,
                               MIN (bytes->len - done, PIECE_SIZE) };

    kp_chunk_append (self->file, CHUNK_FIRST_SECTION + section, KP_CHUNK_REQUIRED, &piece);
    done += piece.len;
  } while (done < bytes->len);
  g_byte_array_set_size (bytes, 0);
  return TRUE;
}

/* Noise keeps an archive that packs unusually well within the limit that readers set. */
static void
add_ballast (KpContainerWriter *self)
{
  g_autoptr (GRand) source = g_rand_new_with_seed (0);
  g_autoptr (GByteArray) noise = g_byte_array_new ();

  while (get_unpacked_limit ((guint64) self->file->len + noise->len) < self->unpacked_size)
    kp_encode_u32 (noise, g_rand_int (source));
  if (noise->len > 0)
    kp_chunk_append (self->file, KP_CHUNK_BALLAST, 0, noise);
}

GBytes *
kp_container_finish (KpContainerWriter *self)
{
  add_ballast (self);
  kp_chunk_append (self->file, CHUNK_END, KP_CHUNK_REQUIRED, &(GByteArray){ NULL });
  return g_byte_array_free_to_bytes (g_steal_pointer (&self->file));
}

void
kp_container_writer_clear (KpContainerWriter *self)
{
  g_clear_pointer (&self->file, g_byte_array_unref);
}
