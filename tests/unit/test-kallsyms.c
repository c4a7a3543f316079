#include <string.h>

#include "src/base/error.h"
#include "src/symbols/build-id.h"
#include "src/symbols/elf-symbols.h"
#include "src/symbols/kallsyms.h"

/* In the kernel's order: modules last, and unsorted. "below" lies under the kernel, as on Arm. */
static const char symbols_text[] = "0000000000001000 A cpu_debug_store\n"
                                   "ffffffff81000000 T _stext\n"
                                   "ffffffff81000000 T _text\n"
                                   "ffffffff81000000 T startup_64\n"
                                   "ffffffff81000100 T __pfx_vfs_read\n"
                                   "ffffffff81000110 T vfs_read\n"
                                   "ffffffff81000200 t __do_sys_getpid\n"
                                   "ffffffff81000200 T __ia32_sys_getpid\n"
                                   "ffffffff81000200 T __x64_sys_getpid\n"
                                   "ffffffff81000300 T __entry_text_start\n"
                                   "ffffffff81000300 T __entry_function\n"
                                   "ffffffff81000400 T __entry_text_end\n"
                                   "ffffffff81000400 T __pi__text\n"
                                   "ffffffff81000480 T __pi___x86_indirect_thunk_rax\n"
                                   "ffffffff81000480 T __x86_indirect_thunk_rax\n"
                                   "ffffffff81000490 T __pi___x86_indirect_thunk_rcx\n"
                                   "ffffffff81000500 T last_function\n"
                                   "ffffffff81000600 T _etext\n"
                                   "ffffffff81000700 T __start_rodata\n"
                                   "ffffffff82000000 D init_task\n"
                                   "ffffffff83000000 T _sinittext\n"
                                   "ffffffff83000000 T start_kernel\n"
                                   "ffffffff83000100 T _einittext\n"
                                   "ffffffffc0000f00 t cleanup_module\t[virtio_blk]\n"
                                   "ffffffffc0000f00 t virtio_blk_fini\t[virtio_blk]\n"
                                   "ffffffffc0000040 t virtio_queue_rq\t[virtio_blk]\n"
                                   "ffffffffc0000080 t $d\t[virtio_blk]\n"
                                   "ffffffffc0008000 d features\t[virtio_blk]\n"
                                   "ffffffff70000000 t low_function\t[below]\n"
                                   "ffffffffc0100040 t bpf_prog_1_first\t[bpf]\n"
                                   "ffffffffc0100240 t bpf_prog_2_last\t[bpf]\n";
static const char modules_text[] = "virtio_blk 16384 2 - Live 0xffffffffc0000000\n"
                                   "stripped 8192 1 a,b, Live 0xffffffffc0020000 (OE)\n";

static KpKallsyms *
parse (const char *symbols, const char *modules, GError **error)
{
  g_autoptr (GBytes) symbols_bytes = g_bytes_new (symbols, strlen (symbols));
  g_autoptr (GBytes) modules_bytes = g_bytes_new (modules, strlen (modules));

  return kp_kallsyms_parse (symbols_bytes, modules_bytes, error);
}

static void
assert_resolves (const char *symbols_copy, const char *modules_copy)
{
  static const struct {
    guint64 address;
    const char *name, *path;
    guint64 offset;
  } cases[] = {
    { 0x1000, NULL, NULL, 0x1000 },
    { 0xffffffff81000000, "startup_64", "vmlinux", 0 },
    { 0xffffffff810000ff, "startup_64", "vmlinux", 0xff },
    { 0xffffffff81000108, "__pfx_vfs_read", "vmlinux", 0x108 },
    { 0xffffffff81000110, "vfs_read", "vmlinux", 0x110 },
    { 0xffffffff81000201, "__x64_sys_getpid", "vmlinux", 0x201 },
    { 0xffffffff81000301, "__entry_function", "vmlinux", 0x301 },
    { 0xffffffff81000401, NULL, "vmlinux", 0x401 },
    { 0xffffffff81000481, "__x86_indirect_thunk_rax", "vmlinux", 0x481 },
    { 0xffffffff81000491, "__pi___x86_indirect_thunk_rcx", "vmlinux", 0x491 },
    { 0xffffffff810005ff, "last_function", "vmlinux", 0x5ff },
    { 0xffffffff81000600, NULL, NULL, 0xffffffff81000600 },
    { 0xffffffff81000701, NULL, NULL, 0xffffffff81000701 },
    { 0xffffffff82000001, NULL, NULL, 0xffffffff82000001 },
    { 0xffffffff83000001, "start_kernel", "vmlinux", 0x2000001 },
    { 0xffffffff83000100, NULL, NULL, 0xffffffff83000100 },
    { 0xffffffffc0000010, NULL, "virtio_blk", 0x10 },
    { 0xffffffffc0000090, "virtio_queue_rq", "virtio_blk", 0x90 },
    { 0xffffffffc0001010, "virtio_blk_fini", "virtio_blk", 0x1010 },
    { 0xffffffffc0002000, NULL, NULL, 0xffffffffc0002000 },
    { 0xffffffffc0020010, NULL, "stripped", 0x10 },
    { 0xffffffffc0022000, NULL, NULL, 0xffffffffc0022000 },
    { 0xffffffff70000fff, "low_function", "below", 0xfff },
    { 0xffffffff70001000, NULL, NULL, 0xffffffff70001000 },
    { 0xffffffffc0100200, "bpf_prog_1_first", "bpf", 0xffffffffc0100200 },
    { 0xffffffffc0100250, "bpf_prog_2_last", "bpf", 0xffffffffc0100250 },
    { 0xffffffffc0100300, NULL, NULL, 0xffffffffc0100300 },
    { G_MAXUINT64, NULL, NULL, G_MAXUINT64 },
  };
  g_autoptr (GError) error = NULL;
  g_autoptr (KpKallsyms) symbols = parse (symbols_copy, modules_copy, &error);

  g_assert_no_error (error);
  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    const KpFrame frame = kp_kallsyms_locate (symbols, KP_LAYER_GUEST_KERNEL, cases[i].address);

    g_assert_cmphex (frame.offset, ==, cases[i].offset);
    g_assert_cmpstr (frame.name, ==, cases[i].name);
    g_assert_cmpstr (frame.mapping.path, ==, cases[i].path);
  }
}

static void
test_locate (void)
{
  assert_resolves (symbols_text, modules_text);
}

static char *
rewrite (const char *text, const char *before, const char *from, const char *to, const char *after)
{
  GString *out = g_string_new (text);

  g_string_replace (out, from, to, 0);
  g_string_prepend (out, before);
  g_string_append (out, after);
  return g_string_free (out, FALSE);
}

static void
test_as_people_save_them (void)
{
  static const struct {
    const char *before, *from, *to, *after;
  } forms[] = {
    { "\xef\xbb\xbf", "\n", "\r\n", "" },
    { "", "\n", "\r", "" },
    { "\n\n", "\n", "  \n\n ", "" },
    { "root@vm1:~# cat /proc/kallsyms\n", "\t", "    ", "root@vm1:~# " },
    { "", "ffffffffc", "FFFFFFFFC", "" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (forms); i++) {
    g_autofree char *symbols =
        rewrite (symbols_text, forms[i].before, forms[i].from, forms[i].to, forms[i].after);
    g_autofree char *modules =
        rewrite (modules_text, forms[i].before, forms[i].from, forms[i].to, forms[i].after);

    assert_resolves (symbols, modules);
  }
}

static void
test_refusals (void)
{
  static const struct {
    const char *symbols, *modules;
    KpErrorCode code;
    const char *message;
  } cases[] = {
    { "0000000000000000 T _text\n", "", KP_ERROR_PERMISSION, "*kptr_restrict=1*" },
    { "          (null) T _text\n", "", KP_ERROR_PERMISSION, "*kptr_restrict=1*" },
    { symbols_text, "a 1 0 - Live 0x0000000000000000\n", KP_ERROR_PERMISSION, "*module list*" },
    { "", "", KP_ERROR_MALFORMED, "*it is empty*" },
    { modules_text, "", KP_ERROR_MALFORMED, "*it is /proc/modules;*" },
    { symbols_text, symbols_text, KP_ERROR_MALFORMED, "*it is /proc/kallsyms*" },
    { "%PDF-1.4\n", "", KP_ERROR_MALFORMED, "*of type application/pdf;*" },
    { "\x28\xb5\x2f\xfd", "", KP_ERROR_MALFORMED, "*zstd data is damaged*" },
    { "<domain/>\n", "", KP_ERROR_MALFORMED, "*of type text/plain;*" },
    { "0000000000001040 T main\n", "", KP_ERROR_MALFORMED, "*symbols of a program*" },
    { "ffffffffffffffff B The real System.map is in the linux-image-<version>-dbg package\n", "",
      KP_ERROR_MALFORMED, "*placeholder*" },
    { "c0000000 T a\r\nc00 [ 1.0] oops\r\nc0000200 T c\r\n", "", KP_ERROR_MALFORMED, "*line 2 *" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (GError) error = NULL;

    g_assert_null (parse (cases[i].symbols, cases[i].modules, &error));
    g_assert_error (error, KP_ERROR, (int) cases[i].code);
    if (!g_pattern_match_simple (cases[i].message, error->message))
      g_assert_cmpstr (error->message, ==, cases[i].message);
  }
}

static void
test_limits (void)
{
  g_autoptr (GString) modules = g_string_new (NULL);
  g_autofree char *long_name = g_strnfill (KP_KALLSYMS_MAX_NAME_LENGTH + 1, 'x');
  g_autofree char *long_line = g_strconcat ("c0000000 T ", long_name, NULL);
  g_autoptr (GError) error = NULL;

  g_assert_null (parse (long_line, "", &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_LIMIT);
  g_clear_error (&error);

  for (guint i = 0; i <= KP_KALLSYMS_MAX_MODULES; i++)
    g_string_append_printf (modules, "m%u 4096 0 - Live 0xc0000000\n", i);
  g_assert_null (parse (symbols_text, modules->str, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_LIMIT);
}

static void
test_sections (void)
{
  g_autoptr (KpKallsyms) symbols = kp_kallsyms_new ();
  KpFrame frame;

  kp_kallsyms_add_section (symbols, "m", ".text.unlikely", 0xc0000800);
  kp_kallsyms_add_section (symbols, "m", ".altinstr_replacement", 0xc0000900);
  kp_kallsyms_add_section (symbols, "m", ".text", 0xc0000000);
  kp_kallsyms_add_section (symbols, "earlier", ".init.text", 0xc0000814);
  kp_kallsyms_add (symbols, 0xc0000810, 't', "probe.cold", "m");
  kp_kallsyms_set_build_id (symbols, "m", "abcd");
  kp_kallsyms_seal (symbols);

  frame = kp_kallsyms_locate (symbols, KP_LAYER_HOST_KERNEL, 0xc0000818);
  g_assert_cmpstr (frame.name, ==, "probe.cold");
  g_assert_cmpstr (frame.mapping.section, ==, ".text.unlikely");
  g_assert_cmpstr (frame.mapping.build_id, ==, "abcd");
  g_assert_cmphex (frame.offset, ==, 0x18);
  g_assert_cmphex (frame.function_offset, ==, 0x10);
  g_assert_null (kp_kallsyms_locate (symbols, KP_LAYER_HOST_KERNEL, 0xc0000904).name);
}

static void
test_build_id (void)
{
  /* Xen's notes come first in a kernel, and one of them has the build ID's type. */
  static const char notes[] = "\4\0\0\0\5\0\0\0\3\0\0\0Xen\0linux\0\0\0"
                              "\4\0\0\0\4\0\0\0\3\0\0\0GNU\0\xde\xad\x00\x01";
  g_autofree char *id = kp_build_id_from_notes (notes, sizeof notes - 1);

  g_assert_cmpstr (id, ==, "dead0001");
  for (gsize size = 0; size < sizeof notes - 1; size++)
    g_assert_null (kp_build_id_from_notes (notes, size));
}

static void
test_build_ids_as_perf_keeps_them (void)
{
  static const char twenty_bytes[] = "00112233445566778899aabbccddeeff00112233";

  g_assert_true (kp_build_ids_match ("00112233445566778899aabbccddeeff0011223344", twenty_bytes));
  g_assert_false (kp_build_ids_match ("00112233445566778899aabbccddeeff0011223444", twenty_bytes));
  g_assert_false (kp_build_ids_match ("00112233", twenty_bytes));
  g_assert_true (kp_build_ids_match ("ab", "ab00000000000000000000000000000000000000"));
  g_assert_true (kp_build_ids_match ("ab", "ab000000"));
  g_assert_false (kp_build_ids_match ("abcd", "ab"));
}

/* Every function has the same long name, which the file holds only once. */
static void
test_elf_names_are_limited (void)
{
  struct Image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[3];
    Elf64_Sym symbols[1024];
    char names[1 << 16];
  } *image = g_new0 (struct Image, 1);
  g_autoptr (GBytes) bytes = g_bytes_new_take (image, sizeof *image);
  g_autoptr (KpElfFile) file = NULL;
  g_autoptr (KpElfSymbols) symbols = NULL;

  image->header = (Elf64_Ehdr){ { 0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
                                ET_EXEC,
                                .e_shoff = offsetof (struct Image, sections),
                                .e_shnum = 3 };
  image->sections[1] = (Elf64_Shdr){ .sh_type = SHT_SYMTAB,
                                     .sh_offset = offsetof (struct Image, symbols),
                                     .sh_size = sizeof image->symbols,
                                     .sh_link = 2 };
  image->sections[2] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
                                     .sh_offset = offsetof (struct Image, names),
                                     .sh_size = sizeof image->names };
  memset (image->names, 'f', sizeof image->names - 1);
  for (gsize i = 0; i < G_N_ELEMENTS (image->symbols); i++)
    image->symbols[i] =
        (Elf64_Sym){ .st_info = STT_FUNC, .st_shndx = SHN_ABS, .st_value = i, .st_size = 1 };

  file = kp_elf_file_new (bytes);
  symbols = kp_elf_symbols_load (file, NULL);
  g_assert_nonnull (kp_elf_symbols_lookup (symbols, 0));
  g_assert_null (kp_elf_symbols_lookup (symbols, 100));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/kallsyms/locate", test_locate);
  g_test_add_func ("/kallsyms/as-people-save-them", test_as_people_save_them);
  g_test_add_func ("/kallsyms/refusals", test_refusals);
  g_test_add_func ("/kallsyms/limits", test_limits);
  g_test_add_func ("/kallsyms/sections", test_sections);
  g_test_add_func ("/kallsyms/build-id", test_build_id);
  g_test_add_func ("/kallsyms/build-ids-as-perf-keeps-them", test_build_ids_as_perf_keeps_them);
  g_test_add_func ("/kallsyms/elf-names-are-limited", test_elf_names_are_limited);
  return g_test_run ();
}
