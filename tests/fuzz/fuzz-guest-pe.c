/* Patches to the page tables and the PE module of a guest that isn't Linux. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake-pe.h"

#define MAX_DESCRIPTION_LENGTH 1024
#define FUNCTIONS_PER_TICK 8

static FakePe *sound;

void
fuzz_write_seed (GByteArray *seed)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (0);

  sound = fake_pe_new (random);
  for (guint page = 0; page < FAKE_PE_N_PAGES; page++)
    for (guint at = 0; at < (page == FAKE_PE_HEADER ? 512 : 128); at += 128)
      fuzz_add_piece (seed, offsetof (FakePe, pages) + page * KP_PAGE_SIZE + at,
                      sound->pages[page] + at, 128);
  fuzz_add_piece (seed, offsetof (FakePe, tables[2]), sound->tables[2], 64);
}

void
fuzz_one (KpCursor input)
{
  static const KpReaderConfig config;
  static FakePe ram;
  const KpMachine machine = fake_pe_get_machine (&ram);
  KpOtherTally tally = { 0 };
  g_autoptr (KpOtherStacker) stacker = kp_other_stacker_new (&config, &machine, &tally);

  ram = *sound;
  fuzz_patch (input, &ram, offsetof (FakePe, functions));
  for (guint i = 0; i < FAKE_PE_N_FUNCTIONS; i += FUNCTIONS_PER_TICK) {
    const guint32 rva = ram.functions[i].rva + FAKE_PE_INSTRUCTION_SIZE;
    g_autofree char *kernel = fake_pe_describe (stacker, FAKE_PE_PAGING (0) | KP_CONTEXT_KERNEL,
                                                FAKE_PE_KERNEL_GVA + rva);
    g_autofree char *user =
        fake_pe_describe (stacker, FAKE_PE_PAGING (1) | KP_CONTEXT_USER, FAKE_PE_USER_GVA + rva);

    g_assert_true (g_str_is_ascii (kernel) && strlen (kernel) < MAX_DESCRIPTION_LENGTH);
    g_assert_true (g_str_is_ascii (user) && strlen (user) < MAX_DESCRIPTION_LENGTH);
  }
}
