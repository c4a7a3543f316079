/* Walks a host process's stacks by their DWARF tables. No frame is ever guessed. */
#pragma once

#include "src/unwind/address-space.h"
#include "src/unwind/stack-end.h"

#define KP_USER_MAX_FRAMES 512

typedef struct _KpUserUnwinder KpUserUnwinder;

typedef enum {
  KP_UNWIND_CACHED_RULES, /* One of the others takes over a stack that these can't express. */
  KP_UNWIND_LIBUNWIND,    /* Slow; only for this machine's architecture. The yardstick. */
  KP_UNWIND_FULL_STEPS,   /* Slow; for any architecture. */
} KpUserUnwindMethod;

/* Bytes copied from the stack pointer upwards. */
typedef struct {
  guint64 sp;
  KpCursor bytes;
  gsize used_size; /* How far they have been read. */
} KpStackCopy;

/* A KpReadWord for a KpStackCopy. */
gboolean kp_stack_copy_read_word (gpointer copy, guint64 address, guint64 *word);

/* @space must outlive the result. */
KpUserUnwinder *kp_user_unwinder_new (KpAddressSpace *space, KpUserUnwindMethod method);
void kp_user_unwinder_free (KpUserUnwinder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpUserUnwinder, kp_user_unwinder_free)

/* Appends to @frames, of KpFrame, leaf first. Their strings live as long as the address space. */
KpStackEnd kp_user_unwinder_walk (KpUserUnwinder *self, const KpRegs *regs, KpReadWord read_word,
                                  gpointer memory, GArray *frames);

/* The same for a chain that the kernel took from frame pointers. It ends where the code does.
 * @n_addresses: at least 1. @link: the link register, or 0 if it isn't known. */
KpStackEnd kp_user_unwinder_name_chain (KpUserUnwinder *self, const guint64 *addresses,
                                        guint n_addresses, guint64 link, GArray *frames);
