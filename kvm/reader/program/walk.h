/* Walks the stack of a guest's program: by unwind tables where those are in memory, and otherwise
 * by its code. Every return address must follow a call that can have led to the frame below it. */
#pragma once

#include "kvm/reader/program/sites.h"

#define KP_PROGRAM_MAX_FRAMES 512

/* What a process has mapped at some address. */
typedef enum {
  KP_MAPPED_NO_CODE,
  KP_MAPPED_FILE,
  KP_MAPPED_JIT,        /* Code that no ELF file holds. */
  KP_MAPPED_UNREADABLE, /* A file that has gone, or a mapping that can't be looked up. */
} KpMappedKind;

typedef struct {
  KpMappedKind kind;
  KpSites *sites; /* These two are a file's. It must live to the end of the walk. */
  guint64 file_offset;
} KpMapped;

typedef struct {
  KpMapped (*find_mapped) (gpointer data, guint64 gva);
  KpReadWord read_word;
  gpointer data;
} KpProgramWalker;

typedef struct {
  guint64 gva;   /* For a caller, its return address - 1. */
  KpFrame frame; /* Its strings live as long as its file's KpSites. */
} KpProgramFrame;

typedef struct {
  KpProgramFrame frames[KP_PROGRAM_MAX_FRAMES]; /* The leaf first. There may be none. */
  guint n_frames;
  KpStackEnd end;
} KpProgramStack;

/* Its work is bounded, whatever the code and the stack hold. Without RSP it gives the leaf. */
void kp_program_walk (const KpProgramWalker *walker, const KpKernelRegs *regs,
                      KpProgramStack *stack);
