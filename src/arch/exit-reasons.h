/* Names for the reasons why a vCPU leaves its guest, as Intel's and AMD's manuals give them. */
#pragma once

#include <glib.h>

/* As in the kvm_exit tracepoint. */
typedef enum {
  KP_ISA_VMX = 1,
  KP_ISA_SVM = 2,
} KpIsa;

/* Returns: (transfer none): "vmx", "svm" or "unknown". */
const char *kp_isa_name (KpIsa isa);

/* @code: as KVM holds it, with Intel's flag bits.
 * Returns: (transfer full): such as "MSR" or "EPT_VIOLATION"; an unknown code's number, in hex. */
char *kp_exit_reason_name (KpIsa isa, guint32 code);
