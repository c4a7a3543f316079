#include "kvm/reader/vmlinux.h"

#include <gelf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/symbols/build-id.h"
#include "src/symbols/file-kind.h"

struct _KpVmlinux {
  void *image;
  gsize size;
  Elf *elf;
  Elf_Data *symbol_table;
  gsize names_section;
  char *build_id;
  guint64 text_start;
  guint64 text_end;
};

/* Returns: (nullable): the symbol's name, or NULL past the last. */
static const char *
get_symbol (const KpVmlinux *self, int index, GElf_Sym *symbol)
{
  const char *name;

  if (gelf_getsym (self->symbol_table, index, symbol) == NULL)
    return NULL;
  name = elf_strptr (self->elf, self->names_section, symbol->st_name);
  return name != NULL ? name : "";
}

static gboolean
find_symbol (const KpVmlinux *self, const char *wanted, guint64 *address)
{
  const char *name;
  GElf_Sym symbol;

  for (int i = 0; (name = get_symbol (self, i, &symbol)) != NULL; i++) {
    if (g_str_equal (name, wanted)) {
      *address = symbol.st_value;
      return TRUE;
    }
  }
  return FALSE;
}

static void
find_sections (KpVmlinux *self)
{
  for (Elf_Scn *section = NULL; (section = elf_nextscn (self->elf, section)) != NULL;) {
    GElf_Shdr header;
    Elf_Data *notes;

    if (gelf_getshdr (section, &header) == NULL)
      continue;
    if (header.sh_type == SHT_SYMTAB) {
      self->symbol_table = elf_getdata (section, NULL);
      self->names_section = header.sh_link;
    } else if (header.sh_type == SHT_NOTE && self->build_id == NULL &&
               (notes = elf_rawdata (section, NULL)) != NULL) {
      self->build_id = kp_build_id_from_notes (notes->d_buf, notes->d_size);
    }
  }
}

/* libelf would call fstat(), which the sandbox forbids because it also takes paths. */
static gboolean
map_image (KpVmlinux *self, int fd, GError **error)
{
  const off_t size = lseek (fd, 0, SEEK_END);
  void *image = size > 0 ? mmap (NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;

  if (image == MAP_FAILED)
    return kp_fail (error, KP_ERROR_MALFORMED, "it is empty, or not a regular file");
  self->image = image;
  self->size = size;
  return TRUE;
}

static gboolean
load (KpVmlinux *self, GError **error)
{
  g_autoptr (GBytes) bytes = g_bytes_new_static (self->image, self->size);
  const char *kind = kp_file_kind_describe (bytes);
  const char *remedy = "give the vmlinux from the kernel's debug package";

  elf_version (EV_CURRENT);
  self->elf = elf_memory (self->image, self->size);
  if (elf_kind (self->elf) != ELF_K_ELF)
    return kp_fail (error, KP_ERROR_MALFORMED, "it is %s; %s", kind != NULL ? kind : "text",
                    remedy);

  find_sections (self);
  if (!find_symbol (self, "_stext", &self->text_start) ||
      !find_symbol (self, "_etext", &self->text_end))
    return kp_fail (error, KP_ERROR_MALFORMED, "it is stripped, or not a kernel; %s", remedy);
  return TRUE;
}

KpVmlinux *
kp_vmlinux_new (int fd, GError **error)
{
  g_autoptr (KpVmlinux) self = g_new0 (KpVmlinux, 1);

  return map_image (self, fd, error) && load (self, error) ? g_steal_pointer (&self) : NULL;
}

void
kp_vmlinux_free (KpVmlinux *self)
{
  if (self == NULL)
    return;
  elf_end (self->elf);
  if (self->image != NULL)
    munmap (self->image, self->size);
  g_free (self->build_id);
  g_free (self);
}

static gboolean
find_slide (const KpVmlinux *self, const KpKernelInfo *info, guint64 *slide, GError **error)
{
  guint64 start_gva, end_gva;

  if (info->build_id != NULL && self->build_id != NULL &&
      !g_str_equal (info->build_id, self->build_id))
    return kp_fail (error, KP_ERROR_MALFORMED, "its build ID is %s, and the guest kernel's %s",
                    self->build_id, info->build_id);
  if (!kp_kallsyms_find (info->symbols, "_stext", &start_gva))
    return kp_fail (error, KP_ERROR_NOT_FOUND, "the guest's symbols don't say where _stext is");
  if (kp_kallsyms_find (info->symbols, "_etext", &end_gva) &&
      end_gva - start_gva != self->text_end - self->text_start)
    return kp_fail (error, KP_ERROR_MALFORMED, "its code differs in size from the guest kernel's");

  *slide = start_gva - self->text_start;
  return TRUE;
}

static gboolean
is_in_code (const KpVmlinux *self, const GElf_Sym *symbol)
{
  GElf_Shdr header;

  return gelf_getshdr (elf_getscn (self->elf, symbol->st_shndx), &header) != NULL &&
         (header.sh_flags & SHF_EXECINSTR) != 0;
}

gboolean
kp_vmlinux_add_to (const KpVmlinux *self, KpKernelInfo *info, GError **error)
{
  const char *name;
  GElf_Sym symbol;
  guint64 slide = 0;

  if (!find_slide (self, info, &slide, error))
    return FALSE;

  for (int i = 0; (name = get_symbol (self, i, &symbol)) != NULL; i++) {
    const char type = GELF_ST_BIND (symbol.st_info) == STB_WEAK ? 'W' : 'T';

    if (name[0] != '\0' && is_in_code (self, &symbol) &&
        !kp_kallsyms_add (info->symbols, symbol.st_value + slide, type, name, NULL))
      return kp_fail (error, KP_ERROR_LIMIT, "it passes the limit of %d symbols",
                      KP_KALLSYMS_MAX_SYMBOLS);
  }
  if (info->build_id == NULL)
    info->build_id = g_strdup (self->build_id);
  return TRUE;
}
