/* The RAM of a tiny Linux guest, with every table that kvmprof reads, for tests to spoil. */
#pragma once

#include <elf.h>

#include "kvm/reader/linux/unwinder.h"

#define FAKE_TEXT_GVA 0xffffffff81000000
#define FAKE_FUNCTION_SIZE 64
#define FAKE_N_MODULES 2
#define FAKE_N_ORC_ENTRIES 5
#define FAKE_SYMBOL_TABLES_SIZE 8192

/* The kernel's binary starts at physical address 0. */
#define FAKE_GVA(ram, member) (FAKE_TEXT_GVA + ((guint8 *) &(ram)->member - (guint8 *) (ram)))

typedef enum {
  FAKE_SYSCALL_ENTRY,
  FAKE_DO_SYSCALL,
  FAKE_VFS_READ,
  FAKE_THUNK,
  FAKE_SWITCH,
  FAKE_NEW_TASK,
  FAKE_N_FUNCTIONS,
} FakeFunction;

typedef struct {
  guint64 next_gva; /* The list's link. */
  char name[16];
  guint64 state, kallsyms_gva;
  guint64 text_gva, text_size;
  guint64 n_orc_entries, orc_ips_gva, orc_gva;
  guint64 symtab_gva, n_symbols, strtab_gva, typetab_gva;
  Elf64_Sym symbol;
  char strtab[16];
  char typetab[8];
} FakeModule;

typedef struct {
  guint8 code[FAKE_N_FUNCTIONS][FAKE_FUNCTION_SIZE];
  guint8 module_code[FAKE_N_MODULES][FAKE_FUNCTION_SIZE];
  gint32 orc_ips[FAKE_N_ORC_ENTRIES];
  gint16 orc[FAKE_N_ORC_ENTRIES][3];
  char banner[64];
  guint64 first_module_gva;
  FakeModule modules[FAKE_N_MODULES];
  guint8 btf[1024];
  guint8 planted_symbol_tables[FAKE_SYMBOL_TABLES_SIZE];
  guint8 symbol_tables[FAKE_SYMBOL_TABLES_SIZE];
  _Alignas(KP_PAGE_SIZE) guint64 page_tables[3][512]; /* From the top level down. */
} FakeRam;

/* A task in vfs_read(), as the tick program would copy it. */
typedef struct {
  KpSnapshotHeader header;
  KpSnapshotPiece piece;
  guint64 stack[4 + KP_PT_REGS_SIZE / 8];
} FakeSnapshot;

/* Returns: (transfer full): free it with free(). */
FakeRam *fake_ram_new (KpUnwindMethod method);

/* Adds the tables of this kernel as it would be at @text_gva, where a search meets them first. */
void fake_ram_plant_symbol_tables (FakeRam *self, guint64 text_gva);

KpMachine fake_ram_get_machine (FakeRam *self);
KpKernel *fake_ram_attach (FakeRam *self, GError **error);

FakeSnapshot fake_snapshot_new (void);
