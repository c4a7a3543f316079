/* Unwinds this very process, from copies of its stack. */
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include "src/unwind/kernel-chain.h"
#include "src/unwind/user-unwinder.h"
#include "tests/unit/process.h"

/* The linker defines this as the start of our own file, as it is mapped. */
extern const char __ehdr_start[];

typedef struct {
  KpRegs regs;
  guint8 stack[1 << 16];
  gsize size;
  gsize return_offset; /* Where take_copy()'s return address lies. */
} Copy;

G_GNUC_NO_INLINE static void
take_copy (Copy *copy)
{
  const KpArch *arch = kp_arch_native ();
  const guint64 return_address = GPOINTER_TO_SIZE (__builtin_return_address (0));
  ucontext_t context;

  getcontext (&context);
  copy->regs = (KpRegs){ context.uc_mcontext.gregs[REG_RIP] };
  kp_regs_set (&copy->regs, arch->sp_reg, context.uc_mcontext.gregs[REG_RSP]);
  kp_regs_set (&copy->regs, arch->fp_reg, context.uc_mcontext.gregs[REG_RBP]);
  copy->size = process_vm_readv (
      getpid (), &(struct iovec){ copy->stack, sizeof copy->stack }, 1,
      &(struct iovec){ GSIZE_TO_POINTER (copy->regs.values[arch->sp_reg]), sizeof copy->stack }, 1,
      0);
  copy->return_offset = GPOINTER_TO_SIZE (__builtin_frame_address (0)) + sizeof return_address -
                        copy->regs.values[arch->sp_reg];
  g_assert_cmpmem (copy->stack + copy->return_offset, sizeof return_address, &return_address,
                   sizeof return_address);
}

typedef struct {
  KpAddressSpace *space;
  Copy *copy;
} Fixture;

static void
set_up (Fixture *fixture, gconstpointer method)
{
  *fixture = (Fixture){ process_load_space (getpid ()), g_new0 (Copy, 1) };
  take_copy (fixture->copy);
  g_assert_cmpuint (fixture->copy->size, >, 0);
}

static void
tear_down (Fixture *fixture, gconstpointer method)
{
  kp_address_space_free (fixture->space);
  g_free (fixture->copy);
}

/* @names: (nullable): the first two frames and the last, from the leaf. */
static void
assert_walk (const Fixture *fixture, gconstpointer method, KpStackEnd end, const char *names)
{
  const Copy *copy = fixture->copy;
  g_autoptr (KpUserUnwinder) unwinder =
      kp_user_unwinder_new (fixture->space, GPOINTER_TO_INT (method));
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GString) found = g_string_new (NULL);
  KpStackCopy stack = { copy->regs.values[kp_arch_native ()->sp_reg],
                        kp_cursor (copy->stack, copy->size) };

  g_assert_cmpstr (kp_stack_end_id (kp_user_unwinder_walk (
                       unwinder, &copy->regs, kp_stack_copy_read_word, &stack, frames)),
                   ==, kp_stack_end_id (end));
  for (guint i = 0; i < frames->len; i++) {
    const char *name = g_array_index (frames, KpFrame, i).name;

    if (i < 2 || i == frames->len - 1)
      g_string_append_printf (found, "%.*s;", (int) strcspn (name, "."), name);
  }
  g_assert_cmpstr (found->str, ==, names);
}

static void
test_whole (Fixture *fixture, gconstpointer method)
{
  assert_walk (fixture, method, KP_STACK_WHOLE, "take_copy;set_up;_start;");
}

static void
test_short_copy (Fixture *fixture, gconstpointer method)
{
  fixture->copy->size = fixture->copy->return_offset;
  assert_walk (fixture, method, KP_STACK_COPY_ENDED, "take_copy;");
}

static void
test_bad_return_addresses (Fixture *fixture, gconstpointer method)
{
  const guint64 addresses[] = { 0, 0x1000, GPOINTER_TO_SIZE (fixture), G_MAXUINT64 };

  for (gsize i = 0; i < G_N_ELEMENTS (addresses); i++) {
    memcpy (fixture->copy->stack + fixture->copy->return_offset, &addresses[i], sizeof (guint64));
    assert_walk (fixture, method, KP_STACK_BAD_ADDRESS, "take_copy;");
  }
}

/* On riscv64 the linker puts constants into the segment of the code, as this mapping does. */
static void
test_constant_is_no_caller (Fixture *fixture, gconstpointer method)
{
  static const char constant[64] = "not code";
  const guint64 address = GPOINTER_TO_SIZE (constant + 32);
  const guint64 start = GPOINTER_TO_SIZE (__ehdr_start);
  g_autofree char *path = g_file_read_link ("/proc/self/exe", NULL);
  KpAddressSpace *space = fixture->space;
  struct stat file;

  g_assert_no_errno (stat (path, &file));
  kp_address_space_map (space, &(KpRegion){ start, address + 1, 0, file.st_ino, path });
  g_assert_nonnull (kp_address_space_lookup (space, address, TRUE));
  memcpy (fixture->copy->stack + fixture->copy->return_offset, &address, sizeof address);
  assert_walk (fixture, method, KP_STACK_BAD_ADDRESS, "take_copy;");
}

/* Asking for its frame's address gave take_copy() a frame pointer. */
static void
test_unknown_frame_pointer (Fixture *fixture, gconstpointer method)
{
  fixture->copy->regs.known &= ~(G_GUINT64_CONSTANT (1) << kp_arch_native ()->fp_reg);
  assert_walk (fixture, method, KP_STACK_NO_REGISTERS, "take_copy;");
}

static void
test_new_mapping_hides_old_names (Fixture *fixture, gconstpointer method)
{
  KpAddressSpace *space = fixture->space;
  const guint64 pc = fixture->copy->regs.pc;

  g_assert_nonnull (kp_address_space_lookup (space, pc, FALSE)->frame.name);
  /* This program's path, but not its inode: the file was replaced. */
  kp_address_space_map (space, &(KpRegion){ pc - 1, pc + 1, 0, 1, "/proc/self/exe" });
  g_assert_null (kp_address_space_lookup (space, pc, FALSE)->frame.name);
  g_assert_cmpint (kp_address_space_lookup (space, pc, FALSE)->rule.kind, ==, KP_CFI_NONE);
}

static void
test_kernel_chain (void)
{
  static const char text[] = "ffffffff81000000 T _text\n"
                             "ffffffff81000100 T entry_SYSCALL_64\n"
                             "ffffffff81000200 T asm_common_interrupt\n"
                             "ffffffff81000300 T never_returns\n"
                             "ffffffff81000400 T interrupted\n"
                             "ffffffff81000500 T _etext\n";
  /* The same address is an interrupted function's first byte, and another's return address. */
  static const guint64 chain[] = { 0xffffffff81000210, 0xffffffff81000400, 0xffffffff81000400,
                                   0xffffffff81000110 };
  g_autoptr (GBytes) bytes = g_bytes_new_static (text, strlen (text));
  g_autoptr (KpKallsyms) symbols = kp_kallsyms_parse (bytes, NULL, NULL);
  const KpKernelNames kernel = kp_kernel_names_from_symbols (&kp_arch_x86_64, symbols);
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  g_assert_cmpint (kp_kernel_chain_name (&kernel, chain, 4, frames), ==, KP_STACK_WHOLE);
  g_assert_cmpstr (g_array_index (frames, KpFrame, 1).name, ==, "interrupted");
  g_assert_cmpstr (g_array_index (frames, KpFrame, 2).name, ==, "never_returns");
  g_assert_cmpint (kp_kernel_chain_name (&kernel, chain, 3, frames), ==, KP_STACK_NO_UNWIND_INFO);
}

static void
assert_chain_names (const guint64 *chain, guint n_addresses, const char *expected)
{
  static const char text[] = "ffffffff81000000 T _text\n"
                             "ffffffff81000100 T traced\n"
                             "ffffffff81000200 T callee\n"
                             "ffffffff81000300 T _etext\n";
  g_autoptr (GBytes) bytes = g_bytes_new_static (text, strlen (text));
  g_autoptr (KpKallsyms) symbols = kp_kallsyms_parse (bytes, NULL, NULL);
  const KpKernelNames kernel = kp_kernel_names_from_symbols (&kp_arch_x86_64, symbols);
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GString) names = g_string_new (NULL);

  kp_kernel_chain_name (&kernel, chain, n_addresses, frames);
  for (guint i = 0; i < frames->len; i++) {
    const char *name = g_array_index (frames, KpFrame, i).name;

    g_string_append_printf (names, "%s;", name != NULL ? name : "?");
  }
  g_assert_cmpstr (names->str, ==, expected);
}

static void
test_trampolines_are_left_out (void)
{
  const guint64 trampoline = 0xffffffffc0000075;
  const guint64 first_call = 0xffffffff81000105;
  const guint64 in_traced = 0xffffffff81000150;
  const guint64 in_callee = 0xffffffff81000250;

  assert_chain_names ((guint64[]){ in_callee, in_traced, trampoline, first_call }, 4,
                      "callee;traced;");
  assert_chain_names ((guint64[]){ in_callee, trampoline, first_call }, 3, "callee;traced;");
  assert_chain_names ((guint64[]){ in_callee, trampoline, in_traced }, 3, "callee;?;traced;");
}

static void
add_for_both_methods (const char *name, void (*test) (Fixture *, gconstpointer))
{
  g_autofree char *by_rules = g_strconcat ("/unwind/rules/", name, NULL);
  g_autofree char *by_libunwind = g_strconcat ("/unwind/libunwind/", name, NULL);

  g_test_add (by_rules, Fixture, GINT_TO_POINTER (KP_UNWIND_CACHED_RULES), set_up, test, tear_down);
  g_test_add (by_libunwind, Fixture, GINT_TO_POINTER (KP_UNWIND_LIBUNWIND), set_up, test,
              tear_down);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  add_for_both_methods ("whole", test_whole);
  add_for_both_methods ("short-copy", test_short_copy);
  add_for_both_methods ("bad-return-addresses", test_bad_return_addresses);
  add_for_both_methods ("constant-is-no-caller", test_constant_is_no_caller);
  add_for_both_methods ("unknown-frame-pointer", test_unknown_frame_pointer);
  g_test_add ("/unwind/new-mapping-hides-old-names", Fixture, NULL, set_up,
              test_new_mapping_hides_old_names, tear_down);
  g_test_add_func ("/unwind/kernel-chain", test_kernel_chain);
  g_test_add_func ("/unwind/trampolines-are-left-out", test_trampolines_are_left_out);
  return g_test_run ();
}
