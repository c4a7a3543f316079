#include "src/symbols/elf-file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>

#include "src/base/fd.h"
#include "src/base/text.h"

struct _KpElfFile {
  GBytes *image;
  Elf *elf;
  GArray *segments; /* Of GElf_Phdr. */
  guint64 entry;
  char *build_id;
};

/* @image: (transfer full): writable, since libelf may convert it in place. */
static KpElfFile *
elf_file_new (GBytes *image)
{
  g_autoptr (KpElfFile) self = g_new0 (KpElfFile, 1);
  const void *build_id;
  gssize build_id_size;
  GElf_Ehdr header;
  GElf_Phdr segment;

  self->image = image;
  self->segments = g_array_new (FALSE, FALSE, sizeof (GElf_Phdr));
  elf_version (EV_CURRENT);
  self->elf = elf_memory ((char *) g_bytes_get_data (image, NULL), g_bytes_get_size (image));
  if (gelf_getehdr (self->elf, &header) == NULL)
    return NULL;

  self->entry = header.e_entry;
  for (int i = 0; gelf_getphdr (self->elf, i, &segment) != NULL; i++)
    g_array_append_val (self->segments, segment);
  build_id_size = dwelf_elf_gnu_build_id (self->elf, &build_id);
  if (build_id_size > 0)
    self->build_id = kp_text_hex (build_id, build_id_size);
  return g_steal_pointer (&self);
}

KpElfFile *
kp_elf_file_new_for_fd (int fd)
{
  /* A writable GMappedFile is a private copy, so a read-only descriptor will do. */
  g_autoptr (GMappedFile) mapped = g_mapped_file_new_from_fd (fd, TRUE, NULL);

  return mapped != NULL ? elf_file_new (g_mapped_file_get_bytes (mapped)) : NULL;
}

KpElfFile *
kp_elf_file_new_for_image (const void *image, gsize size)
{
  return elf_file_new (g_bytes_new (image, size));
}

KpElfFile *
kp_elf_file_open_debug_file (const KpElfFile *self)
{
  g_autoptr (KpElfFile) debug = NULL;
  g_autofree char *path = NULL;
  kp_autofd int fd = -1;

  if (self->build_id == NULL)
    return NULL;
  path = g_strdup_printf ("/usr/lib/debug/.build-id/%.2s/%s.debug", self->build_id,
                          self->build_id + 2);
  fd = open (path, O_RDONLY | O_CLOEXEC);
  if (fd >= 0)
    debug = kp_elf_file_new_for_fd (fd);
  if (debug == NULL || g_strcmp0 (debug->build_id, self->build_id) != 0)
    return NULL;
  return g_steal_pointer (&debug);
}

void
kp_elf_file_free (KpElfFile *self)
{
  if (self == NULL)
    return;
  elf_end (self->elf);
  g_array_unref (self->segments);
  g_bytes_unref (self->image);
  g_free (self->build_id);
  g_free (self);
}

Elf *
kp_elf_file_get_elf (const KpElfFile *self)
{
  return self->elf;
}

guint64
kp_elf_file_get_entry (const KpElfFile *self)
{
  return self->entry;
}

const char *
kp_elf_file_get_build_id (const KpElfFile *self)
{
  return self->build_id;
}

gboolean
kp_elf_file_place_code (const KpElfFile *self, guint64 file_offset, guint64 *address)
{
  /* lld and mold pack segments into shared pages, each with a shift of its own, so only the
   * segment that holds this very byte tells its address. */
  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);

    if (segment->p_type == PT_LOAD && file_offset - segment->p_offset < segment->p_filesz) {
      *address = segment->p_vaddr + (file_offset - segment->p_offset);
      return TRUE;
    }
  }
  return FALSE;
}

KpCursor
kp_elf_file_get_bytes (const KpElfFile *self, guint64 address)
{
  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);
    const guint64 skipped = address - segment->p_vaddr;
    KpCursor file =
        kp_cursor (g_bytes_get_data (self->image, NULL), g_bytes_get_size (self->image));
    KpCursor bytes;

    if (segment->p_type == PT_LOAD && skipped < segment->p_filesz &&
        kp_cursor_seek (&file, segment->p_offset + skipped, NULL) &&
        kp_cursor_read_slice (&file, segment->p_filesz - skipped, &bytes, NULL))
      return bytes;
  }
  return kp_cursor ("", 0);
}

gboolean
kp_elf_file_find_segment (const KpElfFile *self, guint type, guint64 *address)
{
  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);

    if (segment->p_type == type) {
      *address = segment->p_vaddr;
      return TRUE;
    }
  }
  return FALSE;
}
