/* The RAM of a guest with one PE module, whose functions are drawn at random. */
#pragma once

#include "kvm/reader/other-stacker.h"

#define FAKE_PE_KERNEL_GVA 0xfffff80000000000
#define FAKE_PE_USER_GVA 0x7f8000000000
#define FAKE_PE_N_FUNCTIONS 40
#define FAKE_PE_INSTRUCTION_SIZE 3

/* Each of the module's parts has a page. */
typedef enum {
  FAKE_PE_HEADER,
  FAKE_PE_DEBUG,
  FAKE_PE_EXPORTS,
  FAKE_PE_UNWIND_TABLE,
  FAKE_PE_UNWIND_CODES,
  FAKE_PE_CODE,
  FAKE_PE_N_PAGES,
} FakePePage;

typedef struct {
  guint32 rva;
  guint32 n_instructions;
  guint32 start_rva; /* Another's, if this is only a piece of that one. */
  char name[8];      /* Empty unless the one at its start is exported. */
} FakePeFunction;

typedef struct {
  guint8 unused[KP_PAGE_SIZE];
  guint64 top_tables[2][512]; /* The second has only the lower half. */
  guint64 tables[3][512];     /* They serve both halves. */
  guint8 pages[FAKE_PE_N_PAGES][KP_PAGE_SIZE];
  FakePeFunction functions[FAKE_PE_N_FUNCTIONS];
} FakePe;

#define FAKE_PE_PAGING(index) ((offsetof (FakePe, top_tables) + (index) *KP_PAGE_SIZE) | 4)

/* Returns: (transfer full) */
FakePe *fake_pe_new (GRand *random);

KpMachine fake_pe_get_machine (FakePe *self);

/* Returns: (transfer full): the frames of a tick at @gva, as "PROCESS(PROGRAM) MODULE!NAME+START".
 */
char *fake_pe_describe (KpOtherStacker *stacker, KpContext context, guint64 gva);
