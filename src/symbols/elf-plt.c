#include "src/symbols/elf-plt.h"

#include "src/arch/arch.h"
#include "src/base/hash.h"

/* Entries have no one size, even within a section, but all start at a multiple of this. */
#define ENTRY_ALIGNMENT 8
/* The largest programs have a few megabytes of stubs. */
#define MAX_PLT_SIZE (16 << 20)

/* What fills a slot. */
typedef struct {
  guint64 address;
  const char *import;
  guint64 chooser;
} Slot;

static const KpArch *
get_arch (const KpElfFile *file)
{
  return kp_arch_for_machine (kp_elf_file_get_header (file)->e_machine);
}

static Elf_Scn *
next_plt_section (const KpElfFile *file, Elf_Scn *section, GElf_Shdr *header)
{
  const char *name;

  if (get_arch (file)->decode_plt_entry == NULL || kp_elf_file_get_header (file)->e_type == ET_REL)
    return NULL;
  while ((section = kp_elf_file_next_section (file, section, header, &name)) != NULL)
    if ((g_str_has_prefix (name, ".plt") || g_str_equal (name, ".iplt")) &&
        (header->sh_flags & SHF_EXECINSTR) && header->sh_size <= MAX_PLT_SIZE)
      break;
  return section;
}

static void
add_slots (GHashTable *slots, const KpElfFile *file, Elf_Data *relocations, Elf_Scn *table)
{
  Elf_Data *symbols = elf_getdata (table, NULL);
  GElf_Shdr table_header = { 0 };
  GElf_Rela relocation;

  gelf_getshdr (table, &table_header);
  for (int i = 0; gelf_getrela (relocations, i, &relocation) != NULL; i++) {
    const int index = (int) GELF_R_SYM (relocation.r_info);
    Slot slot = { relocation.r_offset };
    GElf_Sym entry;

    if (GELF_R_TYPE (relocation.r_info) == get_arch (file)->indirect_relocation)
      slot.chooser = relocation.r_addend;
    else if (index != 0 && table_header.sh_type == SHT_DYNSYM &&
             gelf_getsym (symbols, index, &entry) != NULL)
      slot.import = elf_strptr (kp_elf_file_get_elf (file), table_header.sh_link, entry.st_name);
    if (slot.chooser != 0 || slot.import != NULL)
      g_hash_table_add (slots, g_memdup2 (&slot, sizeof slot));
  }
}

/* Returns: (transfer full): a set of Slots, by address. */
static GHashTable *
find_slots (const KpElfFile *file)
{
  GHashTable *slots = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL);
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (file, section, &header, &name)) != NULL;)
    if (header.sh_type == SHT_RELA && (header.sh_flags & SHF_ALLOC))
      add_slots (slots, file, elf_getdata (section, NULL),
                 elf_getscn (kp_elf_file_get_elf (file), header.sh_link));
  return slots;
}

static void
add_shared_code (GArray *stubs, guint64 start, guint64 end)
{
  if (start < end)
    g_array_append_vals (stubs, &(KpPltStub){ start, end - start, .is_shared = TRUE }, 1);
}

static void
add_stubs (GArray *stubs, const KpArch *arch, GHashTable *slots, guint64 address, KpCursor code)
{
  guint64 covered = 0;

  for (guint64 offset = 0; offset < code.size; offset += ENTRY_ALIGNMENT) {
    guint64 slot_address;
    const guint size = arch->decode_plt_entry (code.data + offset, code.size - offset,
                                               address + offset, &slot_address);
    const Slot *slot =
        size > 0 && offset >= covered ? g_hash_table_lookup (slots, &slot_address) : NULL;

    if (slot == NULL)
      continue;
    add_shared_code (stubs, address + covered, address + offset);
    covered = MIN (offset + size, code.size);
    g_array_append_vals (
        stubs, &(KpPltStub){ address + offset, covered - offset, slot->import, slot->chooser }, 1);
  }
  add_shared_code (stubs, address + covered, address + code.size);
}

GArray *
kp_elf_plt_list_stubs (const KpElfFile *file)
{
  GArray *stubs = g_array_new (FALSE, FALSE, sizeof (KpPltStub));
  g_autoptr (GHashTable) slots = NULL;
  guint64 total_size = 0;
  GElf_Shdr header;

  for (Elf_Scn *section = NULL; total_size < MAX_PLT_SIZE &&
                                (section = next_plt_section (file, section, &header)) != NULL;) {
    if (slots == NULL)
      slots = find_slots (file);
    add_stubs (stubs, get_arch (file), slots, header.sh_addr,
               kp_elf_file_read_section (file, &header));
    total_size += header.sh_size;
  }
  return stubs;
}

gboolean
kp_elf_plt_find_section (const KpElfFile *file, guint64 address, guint64 *start)
{
  GElf_Shdr header;

  for (Elf_Scn *section = NULL; (section = next_plt_section (file, section, &header)) != NULL;) {
    if (address - header.sh_addr < header.sh_size) {
      *start = header.sh_addr;
      return TRUE;
    }
  }
  return FALSE;
}
