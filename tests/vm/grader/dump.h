/* One walk of a guest program's stack: all that it was given, and all that it gave. */
#pragma once

#include "kvm/reader/linux/snapshot.h"
#include "kvm/reader/program/walk.h"
#include "src/unwind/user-unwinder.h"

#define DUMP_PAGE_SIZE 4096

/* A page of code that the stack or a register points into. */
typedef struct {
  guint64 gva;
  KpMappedKind kind;
  const char *path; /* These two are a file's. */
  guint64 file_offset;
} DumpedPage;

typedef struct {
  const char *process;
  KpKernelRegs regs;
  GArray *stack;  /* Of KpStackCopy, for each piece. */
  GArray *pages;  /* Of DumpedPage. */
  GArray *frames; /* Of KpFrame, the leaf first. */
  KpStackEnd end;
} Dump;

/* Appends all of a dump but the name of its process, which must come before it as a string. */
void dump_encode (const KpSnapshot *snapshot, const KpProgramWalker *walker,
                  const KpKernelRegs *regs, const KpProgramStack *stack, GByteArray *out);

/* @self borrows from @bytes, and is to be cleared even after a failure. */
gboolean dump_decode (Dump *self, KpCursor *bytes);
void dump_clear (Dump *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Dump, dump_clear)

/* A KpReadWord for a Dump. */
gboolean dump_read_word (gpointer dump, guint64 gva, guint64 *word);
