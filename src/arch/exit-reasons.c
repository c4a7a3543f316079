#include "src/arch/exit-reasons.h"

#define VMX_REASON_MASK 0xffffu

/* AMD gives a run of codes to each of these, one for each register or vector. */
#define SVM_READ_CR 0x00
#define SVM_WRITE_CR 0x10
#define SVM_READ_DR 0x20
#define SVM_WRITE_DR 0x30
#define SVM_EXCEPTION 0x40
#define SVM_FIRST_SINGLE 0x60
#define SVM_WRITE_CR_TRAP 0x90
#define SVM_REGISTER_MASK 0x0fu

typedef struct {
  guint32 code;
  const char *name;
} Reason;

static const Reason vmx_reasons[] = {
  { 0, "EXCEPTION_NMI" },
  { 1, "EXTERNAL_INTERRUPT" },
  { 2, "TRIPLE_FAULT" },
  { 3, "INIT_SIGNAL" },
  { 4, "SIPI_SIGNAL" },
  { 7, "INTERRUPT_WINDOW" },
  { 8, "NMI_WINDOW" },
  { 9, "TASK_SWITCH" },
  { 10, "CPUID" },
  { 11, "GETSEC" },
  { 12, "HLT" },
  { 13, "INVD" },
  { 14, "INVLPG" },
  { 15, "RDPMC" },
  { 16, "RDTSC" },
  { 18, "VMCALL" },
  { 19, "VMCLEAR" },
  { 20, "VMLAUNCH" },
  { 21, "VMPTRLD" },
  { 22, "VMPTRST" },
  { 23, "VMREAD" },
  { 24, "VMRESUME" },
  { 25, "VMWRITE" },
  { 26, "VMOFF" },
  { 27, "VMON" },
  { 28, "CR_ACCESS" },
  { 29, "DR_ACCESS" },
  { 30, "IO_INSTRUCTION" },
  { 31, "MSR_READ" },
  { 32, "MSR_WRITE" },
  { 33, "INVALID_STATE" },
  { 34, "MSR_LOAD_FAIL" },
  { 36, "MWAIT_INSTRUCTION" },
  { 37, "MONITOR_TRAP_FLAG" },
  { 39, "MONITOR_INSTRUCTION" },
  { 40, "PAUSE_INSTRUCTION" },
  { 41, "MCE_DURING_VMENTRY" },
  { 43, "TPR_BELOW_THRESHOLD" },
  { 44, "APIC_ACCESS" },
  { 45, "EOI_INDUCED" },
  { 46, "GDTR_IDTR" },
  { 47, "LDTR_TR" },
  { 48, "EPT_VIOLATION" },
  { 49, "EPT_MISCONFIG" },
  { 50, "INVEPT" },
  { 51, "RDTSCP" },
  { 52, "PREEMPTION_TIMER" },
  { 53, "INVVPID" },
  { 54, "WBINVD" },
  { 55, "XSETBV" },
  { 56, "APIC_WRITE" },
  { 57, "RDRAND" },
  { 58, "INVPCID" },
  { 59, "VMFUNC" },
  { 60, "ENCLS" },
  { 61, "RDSEED" },
  { 62, "PML_FULL" },
  { 63, "XSAVES" },
  { 64, "XRSTORS" },
  { 67, "UMWAIT" },
  { 68, "TPAUSE" },
  { 74, "BUS_LOCK" },
  { 75, "NOTIFY" },
  { 76, "SEAMCALL" },
  { 77, "TDCALL" },
  { 84, "MSR_READ_IMM" },
  { 85, "MSR_WRITE_IMM" },
};

static const Reason svm_reasons[] = {
  { 0x60, "INTR" },
  { 0x61, "NMI" },
  { 0x62, "SMI" },
  { 0x63, "INIT" },
  { 0x64, "VINTR" },
  { 0x65, "CR0_SEL_WRITE" },
  { 0x66, "IDTR_READ" },
  { 0x67, "GDTR_READ" },
  { 0x68, "LDTR_READ" },
  { 0x69, "TR_READ" },
  { 0x6a, "IDTR_WRITE" },
  { 0x6b, "GDTR_WRITE" },
  { 0x6c, "LDTR_WRITE" },
  { 0x6d, "TR_WRITE" },
  { 0x6e, "RDTSC" },
  { 0x6f, "RDPMC" },
  { 0x70, "PUSHF" },
  { 0x71, "POPF" },
  { 0x72, "CPUID" },
  { 0x73, "RSM" },
  { 0x74, "IRET" },
  { 0x75, "SWINT" },
  { 0x76, "INVD" },
  { 0x77, "PAUSE" },
  { 0x78, "HLT" },
  { 0x79, "INVLPG" },
  { 0x7a, "INVLPGA" },
  { 0x7b, "IOIO" },
  { 0x7c, "MSR" },
  { 0x7d, "TASK_SWITCH" },
  { 0x7e, "FERR_FREEZE" },
  { 0x7f, "SHUTDOWN" },
  { 0x80, "VMRUN" },
  { 0x81, "VMMCALL" },
  { 0x82, "VMLOAD" },
  { 0x83, "VMSAVE" },
  { 0x84, "STGI" },
  { 0x85, "CLGI" },
  { 0x86, "SKINIT" },
  { 0x87, "RDTSCP" },
  { 0x88, "ICEBP" },
  { 0x89, "WBINVD" },
  { 0x8a, "MONITOR" },
  { 0x8b, "MWAIT" },
  { 0x8c, "MWAIT_COND" },
  { 0x8d, "XSETBV" },
  { 0x8e, "RDPRU" },
  { 0x8f, "EFER_WRITE_TRAP" },
  { 0xa2, "INVPCID" },
  { 0xa5, "BUS_LOCK" },
  { 0xa6, "IDLE_HLT" },
  { 0x400, "NPF" },
  { 0x401, "AVIC_INCOMPLETE_IPI" },
  { 0x402, "AVIC_UNACCELERATED_ACCESS" },
  { 0x403, "VMGEXIT" },
  { 0xffffffff, "INVALID" },
};

const char *
kp_isa_name (KpIsa isa)
{
  if (isa == KP_ISA_VMX)
    return "vmx";
  return isa == KP_ISA_SVM ? "svm" : "unknown";
}

static char *
look_up (const Reason *reasons, gsize n_reasons, guint32 code)
{
  for (gsize i = 0; i < n_reasons; i++)
    if (reasons[i].code == code)
      return g_strdup (reasons[i].name);
  return g_strdup_printf ("0x%x", code);
}

static char *
name_svm_reason (guint32 code)
{
  const guint32 number = code & SVM_REGISTER_MASK;

  if (code >= SVM_EXCEPTION && code < SVM_FIRST_SINGLE)
    return g_strdup_printf ("EXCEPTION_%u", code - SVM_EXCEPTION);

  switch (code & ~SVM_REGISTER_MASK) {
  case SVM_READ_CR:
    return g_strdup_printf ("READ_CR%u", number);
  case SVM_WRITE_CR:
    return g_strdup_printf ("WRITE_CR%u", number);
  case SVM_READ_DR:
    return g_strdup_printf ("READ_DR%u", number);
  case SVM_WRITE_DR:
    return g_strdup_printf ("WRITE_DR%u", number);
  case SVM_WRITE_CR_TRAP:
    return g_strdup_printf ("CR%u_WRITE_TRAP", number);
  default:
    return look_up (svm_reasons, G_N_ELEMENTS (svm_reasons), code);
  }
}

char *
kp_exit_reason_name (KpIsa isa, guint32 code)
{
  if (isa == KP_ISA_VMX)
    return look_up (vmx_reasons, G_N_ELEMENTS (vmx_reasons), code & VMX_REASON_MASK);
  return isa == KP_ISA_SVM ? name_svm_reason (code) : look_up (NULL, 0, code);
}
