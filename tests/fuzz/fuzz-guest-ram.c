/* Patches to a guest's RAM: its kallsyms, page tables, BTF, ORC tables and modules. */
#include <bpf/libbpf.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake-kernel.h"

static FakeRam *sound;

void
fuzz_write_seed (GByteArray *seed)
{
  libbpf_set_print (NULL);
  sound = fake_ram_new (KP_UNWIND_ORC);
  fuzz_add_piece (seed, offsetof (FakeRam, modules), sound->modules, sizeof *sound->modules);
  fuzz_add_piece (seed, offsetof (FakeRam, btf), sound->btf, G_MAXUINT8);
  fuzz_add_piece (seed, offsetof (FakeRam, symbol_tables), sound->symbol_tables, 32);
}

void
fuzz_one (KpCursor input)
{
  static FakeRam ram;
  g_autoptr (GError) error = NULL;
  g_autoptr (KpKernel) kernel = NULL;

  ram = *sound;
  fuzz_patch (input, &ram, sizeof ram);
  kernel = fake_ram_attach (&ram, &error);
  g_assert_true ((kernel == NULL) == (error != NULL));
  if (kernel == NULL)
    return;
  kp_kernel_update (kernel, TRUE);
  for (guint64 gva = FAKE_TEXT_GVA; gva < FAKE_GVA (&ram, orc); gva += FAKE_FUNCTION_SIZE / 2) {
    const KpFrame frame = kp_kernel_locate (kernel, gva);

    g_assert_true (frame.name == NULL || strlen (frame.name) <= KP_KALLSYMS_MAX_NAME_LENGTH);
    if (kp_kernel_find_orc (kernel, gva) != NULL)
      kp_orc_table_lookup (kp_kernel_find_orc (kernel, gva), gva);
  }
}
