#include "src/symbols/elf-copy.h"

#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/symbols/build-id.h"

/* A sparse file can claim sections of any size. */
#define MAX_COPIED_SIZE (1 << 30)

typedef struct {
  int fd;
  guint8 *binary; /* As large as the file, but only what is copied takes memory. */
  guint64 size;
  guint64 n_copied;
} Copy;

static gboolean
copy_range (Copy *self, guint64 offset, guint64 size)
{
  size = MIN (size, self->size - MIN (offset, self->size));
  self->n_copied += size;
  if (self->n_copied > MAX_COPIED_SIZE)
    return FALSE;
  /* A network file system may give less than was asked for, well before the file's end. */
  for (const guint64 end = offset + size; offset < end;) {
    const gssize n_read = pread (self->fd, self->binary + offset, end - offset, (off_t) offset);

    if (n_read <= 0)
      return FALSE;
    offset += n_read;
  }
  return TRUE;
}

static gboolean
is_needed (const GElf_Shdr *header, const char *name)
{
  if (header->sh_type != SHT_PROGBITS)
    return header->sh_type != SHT_NOBITS;
  return (header->sh_flags & SHF_EXECINSTR) || g_str_has_prefix (name, ".eh_frame") ||
         g_str_has_prefix (name, ".gnu_debug") || g_str_has_suffix (name, "debug_frame");
}

static gboolean
copy_parts (Copy *self, Elf *elf)
{
  size_t names_section = 0;
  GElf_Ehdr file;
  GElf_Shdr header;

  if (gelf_getehdr (elf, &file) == NULL)
    return FALSE;
  if (file.e_shnum == 0)
    return copy_range (self, 0, self->size);
  elf_getshdrstrndx (elf, &names_section);
  for (Elf_Scn *section = elf_nextscn (elf, NULL); gelf_getshdr (section, &header) != NULL;
       section = elf_nextscn (elf, section)) {
    const char *name = elf_strptr (elf, names_section, header.sh_name);

    if (is_needed (&header, name != NULL ? name : "") &&
        !copy_range (self, header.sh_offset, header.sh_size))
      return FALSE;
  }
  return copy_range (self, 0, sizeof file) &&
         copy_range (self, file.e_phoff, (guint64) file.e_phnum * file.e_phentsize) &&
         copy_range (self, file.e_shoff, (guint64) file.e_shnum * file.e_shentsize);
}

KpElfFile *
kp_elf_file_copy (int fd)
{
  const off_t size = lseek (fd, 0, SEEK_END);
  g_autoptr (GBytes) binary = size > 0 ? kp_file_map_zeros (size) : NULL;
  gboolean is_whole;
  Elf *elf;

  if (binary == NULL)
    return NULL;
  elf_version (EV_CURRENT);
  elf = elf_begin (fd, ELF_C_READ, NULL);
  is_whole = copy_parts (&(Copy){ fd, (guint8 *) g_bytes_get_data (binary, NULL), size }, elf);
  elf_end (elf);
  return is_whole ? kp_elf_file_new (binary) : NULL;
}

KpElfFile *
kp_elf_file_copy_debug_file (const KpElfFile *program)
{
  const char *build_id = kp_elf_file_get_build_id (program);
  g_autofree char *path = kp_build_id_locate_debug_file ("", build_id);
  kp_autofd int fd = path != NULL ? kp_file_open_regular (path, NULL) : -1;
  g_autoptr (KpElfFile) debug = fd >= 0 ? kp_elf_file_copy (fd) : NULL;

  return debug != NULL && kp_build_ids_match (kp_elf_file_get_build_id (debug), build_id)
             ? g_steal_pointer (&debug)
             : NULL;
}
