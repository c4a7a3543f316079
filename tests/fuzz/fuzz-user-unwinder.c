/* Registers and a stack, then patches to the unwind tables of the dynamic loader, which has signal
 * frames and DWARF expressions. It is unwound by each method. */
#include <string.h>

#include "src/base/encode.h"
#include "src/base/file.h"
#include "src/unwind/user-unwinder.h"
#include "tests/fuzz/fuzz.h"

#define LOADER "/lib64/ld-linux-x86-64.so.2"
#define N_WORDS 32

/* For a rule about register 60,000,000, libdw asks for gigabytes. Here that fails, as it would
 * under a limit, and the unwinder must cope. NOLINTBEGIN(bugprone-reserved-identifier,
 * cert-dcl37-c, cert-dcl51-cpp, readability-identifier-naming) */
const char *__asan_default_options (void);

const char *
__asan_default_options (void)
{
  return "max_allocation_size_mb=32:allocator_may_return_null=1";
}
/* NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp,
 * readability-identifier-naming) */

/* The code and the stack both lie at address 0, so that small numbers hit them. */
static GBytes *loader;
static GElf_Shdr code, tables;

void
fuzz_write_seed (GByteArray *seed)
{
  g_autoptr (KpElfFile) file = kp_elf_file_new_for_path (LOADER);
  GElf_Shdr rules;

  loader = kp_file_load (LOADER, NULL);
  g_assert_true (kp_elf_file_find_section (file, ".text", &code));
  g_assert_true (kp_elf_file_find_section (file, ".eh_frame_hdr", &tables));
  g_assert_true (kp_elf_file_find_section (file, ".eh_frame", &rules));
  tables.sh_size = rules.sh_offset + rules.sh_size - tables.sh_offset;
  for (guint i = 0; i < N_WORDS; i++)
    kp_encode_u32 (seed, code.sh_offset + code.sh_size / N_WORDS * i + 1);
  fuzz_add_piece (seed, tables.sh_size / 2, "\017\002\167\010", 4);
}

static KpCodeFile *
open_patched (gpointer patches, const KpRegion *region)
{
  const gsize size = g_bytes_get_size (loader);
  guint8 *bytes = g_memdup2 (g_bytes_get_data (loader, NULL), size);
  g_autoptr (GBytes) image = g_bytes_new_take (bytes, size);

  fuzz_patch (*(const KpCursor *) patches, bytes + tables.sh_offset, tables.sh_size);
  return kp_code_file_new (kp_elf_file_new (image), NULL);
}

/* The stack repeats for ever, so only the unwinder can end a walk. */
static gboolean
read_word (gpointer words, guint64 address, guint64 *word)
{
  *word = ((const guint32 *) words)[address / sizeof *word % N_WORDS];
  return address % sizeof *word == 0;
}

void
fuzz_one (KpCursor input)
{
  const KpArch *arch = &kp_arch_x86_64;
  g_autoptr (KpAddressSpace) space = kp_address_space_new (arch, open_patched, &input);
  g_autoptr (KpUserUnwinder) unwinder = NULL;
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  guint32 words[N_WORDS];
  KpRegs regs = { 0 };

  if (!kp_cursor_read_copy (&input, words, sizeof words, NULL))
    return;
  kp_address_space_map (space, &(KpRegion){ code.sh_offset, code.sh_offset + code.sh_size,
                                            code.sh_offset, 1, LOADER });
  regs.pc = words[0];
  kp_regs_set (&regs, arch->sp_reg, sizeof (guint64));
  kp_regs_set (&regs, arch->fp_reg, words[1] & ~7U);
  unwinder = kp_user_unwinder_new (space, input.size % (KP_UNWIND_FULL_STEPS + 1));
  kp_user_unwinder_walk (unwinder, &regs, read_word, words, frames);
  g_assert_cmpuint (frames->len, <=, KP_USER_MAX_FRAMES);
}
