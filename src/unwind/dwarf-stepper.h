/* Steps from a frame to its caller with libunwind, which follows every register and expression. */
#pragma once

#include "src/unwind/code-file.h"
#include "src/unwind/stack-end.h"

typedef struct _KpDwarfStepper KpDwarfStepper;

KpDwarfStepper *kp_dwarf_stepper_new (void);
void kp_dwarf_stepper_free (KpDwarfStepper *self);

/* Call it when code has been mapped over. */
void kp_dwarf_stepper_forget (KpDwarfStepper *self);

/* The arguments must live through the steps that follow. */
gboolean kp_dwarf_stepper_start (KpDwarfStepper *self, const KpRegs *regs, KpReadWord read_word,
                                 gpointer memory);

/* @site: where the current frame is. It must have a rule, or libunwind would guess.
 * Returns: KP_STACK_WHOLE if @pc and @sp are now the caller's, or else why not. */
KpStackEnd kp_dwarf_stepper_step (KpDwarfStepper *self, const KpCodeSite *site, guint64 *pc,
                                  guint64 *sp);
