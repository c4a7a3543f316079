#include "src/arch/exit-meanings.h"

#define MAX_PATTERNS 7

/* In each table here, the first row that matches counts. */
static const struct {
  const char *meaning;
  const char *reasons[MAX_PATTERNS + 1];
} meanings[] = {
  { "the guest went idle", { "HLT", "IDLE_HLT" } },
  { "stepped by one instruction", { "MONITOR_TRAP_FLAG" } },
  { "waited on a memory address", { "MONITOR*", "MWAIT*", "UMWAIT", "TPAUSE" } },
  { "spun on a lock", { "PAUSE", "PAUSE_INSTRUCTION" } },
  { "an interrupt for the host", { "INTR", "EXTERNAL_INTERRUPT" } },
  { "ready to take an interrupt", { "VINTR", "INTERRUPT_WINDOW", "TPR_BELOW_THRESHOLD" } },
  { "ready to take an NMI", { "NMI_WINDOW", "IRET" } },
  { "an NMI for the host", { "NMI" } },
  { "an exception, or the host's NMI", { "EXCEPTION_NMI" } },
  { "an exception in the guest", { "EXCEPTION_*", "ICEBP", "SWINT", "FERR_FREEZE" } },
  { "the host's firmware ran", { "SMI" } },
  { "the guest's timer was due", { "PREEMPTION_TIMER" } },
  { "used a special CPU register", { "MSR" } },
  { "read a special CPU register", { "MSR_READ", "MSR_READ_IMM" } },
  { "wrote a special CPU register", { "MSR_WRITE", "MSR_WRITE_IMM", "EFER_WRITE_TRAP" } },
  { "used a device's I/O port", { "IOIO", "IO_INSTRUCTION" } },
  { "used a device's register", { "EPT_MISCONFIG" } },
  { "unmapped memory, or a device", { "NPF", "EPT_VIOLATION" } },
  { "used the interrupt controller", { "APIC_*", "AVIC_UNACCELERATED_ACCESS", "EOI_INDUCED" } },
  { "interrupted another vCPU", { "AVIC_INCOMPLETE_IPI" } },
  { "called KVM (a hypercall)", { "VMCALL", "VMMCALL" } },
  { "an encrypted guest's request", { "VMGEXIT", "TDCALL" } },
  { "ran a hypervisor of its own", { "VM*", "INVEPT", "INVVPID", "INVLPGA", "STGI", "CLGI" } },
  { "asked for the CPU's features", { "CPUID" } },
  { "used a control register", { "CR*", "READ_CR*", "WRITE_CR*", "PUSHF", "POPF" } },
  { "used a debug register", { "DR_ACCESS", "READ_DR*", "WRITE_DR*" } },
  { "used a descriptor table", { "*DTR_*", "TR_READ", "TR_WRITE" } },
  { "read the CPU's clock", { "RDTSC", "RDTSCP" } },
  { "read a performance counter", { "RDPMC", "RDPRU" } },
  { "asked for random numbers", { "RDRAND", "RDSEED" } },
  { "flushed address translations", { "INVLPG", "INVPCID" } },
  { "flushed the CPU's caches", { "INVD", "WBINVD" } },
  { "managed the vector registers", { "XSETBV", "XSAVES", "XRSTORS" } },
  { "the dirty-page log was full", { "PML_FULL" } },
  { "locked the memory bus", { "BUS_LOCK" } },
  { "took no interrupt for too long", { "NOTIFY" } },
  { "switched a hardware task", { "TASK_SWITCH" } },
  { "left its firmware's mode", { "RSM" } },
  { "used a security extension", { "GETSEC", "SKINIT", "ENCLS", "SEAMCALL" } },
  { "a vCPU was started or reset", { "INIT", "INIT_SIGNAL", "SIPI_SIGNAL" } },
  { "the guest crashed or rebooted", { "TRIPLE_FAULT", "SHUTDOWN" } },
  { "the CPU refused to enter it", { "INVALID*", "MSR_LOAD_FAIL", "MCE_DURING_VMENTRY" } },
};

typedef struct {
  guint64 first;
  const char *name;
  guint64 last; /* 0 for a single address. */
} Range;

/* A register that Intel's or AMD's manual calls IA32_X or MSR_X is X. */
static const Range msrs[] = {
  { 0x10, "TSC" },
  { 0x1b, "APIC_BASE" },
  { 0x34, "SMI_COUNT" },
  { 0x3a, "FEATURE_CONTROL" },
  { 0x3b, "TSC_ADJUST" },
  { 0x48, "SPEC_CTRL" },
  { 0x49, "PRED_CMD" },
  { 0x8b, "UCODE_REV" },
  { 0xc1, "PMC", 0xc8 },
  { 0xce, "PLATFORM_INFO" },
  { 0xe1, "UMWAIT_CONTROL" },
  { 0xe7, "MPERF" },
  { 0xe8, "APERF" },
  { 0xfe, "MTRR_CAP" },
  { 0x10a, "ARCH_CAPABILITIES" },
  { 0x10b, "FLUSH_CMD" },
  { 0x122, "TSX_CTRL" },
  { 0x140, "MISC_FEATURES_ENABLES" },
  { 0x174, "SYSENTER_CS" },
  { 0x175, "SYSENTER_ESP" },
  { 0x176, "SYSENTER_EIP" },
  { 0x179, "MCG_CAP" },
  { 0x17a, "MCG_STATUS" },
  { 0x186, "PERFEVTSEL", 0x18d },
  { 0x198, "PERF_STATUS" },
  { 0x199, "PERF_CTL" },
  { 0x19c, "THERM_STATUS" },
  { 0x1a0, "MISC_ENABLE" },
  { 0x1c4, "XFD" },
  { 0x1d9, "DEBUGCTL" },
  { 0x200, "MTRR", 0x21f },
  { 0x277, "PAT" },
  { 0x2ff, "MTRR_DEF_TYPE" },
  { 0x309, "FIXED_CTR", 0x30c },
  { 0x38d, "FIXED_CTR_CTRL" },
  { 0x38e, "PERF_GLOBAL_STATUS" },
  { 0x38f, "PERF_GLOBAL_CTRL" },
  { 0x390, "PERF_GLOBAL_OVF_CTRL" },
  { 0x400, "MC_BANK", 0x47f },
  { 0x480, "VMX_CAPABILITY", 0x493 },
  { 0x4c1, "A_PMC", 0x4c8 },
  { 0x6e0, "TSC_DEADLINE" },
  { 0x802, "X2APIC_ID" },
  { 0x808, "X2APIC_TPR" },
  { 0x80b, "X2APIC_EOI" },
  { 0x830, "X2APIC_ICR" },
  { 0x832, "X2APIC_LVT_TIMER" },
  { 0x834, "X2APIC_LVT_PMI" },
  { 0x838, "X2APIC_INIT_COUNT" },
  { 0x839, "X2APIC_CUR_COUNT" },
  { 0x83f, "X2APIC_SELF_IPI" },
  { 0x800, "X2APIC", 0x8ff },
  { 0xda0, "XSS" },
  { 0x40000000, "HV_GUEST_OS_ID" },
  { 0x40000002, "HV_VP_INDEX" },
  { 0x40000010, "HV_VP_RUNTIME" },
  { 0x40000020, "HV_TIME_REF_COUNT" },
  { 0x40000070, "HV_EOI" },
  { 0x40000071, "HV_ICR" },
  { 0x40000072, "HV_TPR" },
  { 0x40000084, "HV_EOM" },
  { 0x40000090, "HV_SINT", 0x4000009f },
  { 0x400000b0, "HV_STIMER", 0x400000b7 },
  { 0x400000f0, "HV_GUEST_IDLE" },
  { 0x4b564d00, "KVM_WALL_CLOCK" },
  { 0x4b564d01, "KVM_SYSTEM_TIME" },
  { 0x4b564d02, "KVM_ASYNC_PF_EN" },
  { 0x4b564d03, "KVM_STEAL_TIME" },
  { 0x4b564d04, "KVM_PV_EOI_EN" },
  { 0x4b564d05, "KVM_POLL_CONTROL" },
  { 0x4b564d06, "KVM_ASYNC_PF_INT" },
  { 0x4b564d07, "KVM_ASYNC_PF_ACK" },
  { 0xc0000080, "EFER" },
  { 0xc0000081, "STAR" },
  { 0xc0000082, "LSTAR" },
  { 0xc0000100, "FS_BASE" },
  { 0xc0000101, "GS_BASE" },
  { 0xc0000102, "KERNEL_GS_BASE" },
  { 0xc0000103, "TSC_AUX" },
  { 0xc0010000, "PERF_CTL", 0xc0010003 },
  { 0xc0010004, "PERF_CTR", 0xc0010007 },
  { 0xc0010015, "HWCR" },
  { 0xc0010117, "VM_HSAVE_PA" },
  { 0xc001011f, "VIRT_SPEC_CTRL" },
  { 0xc0010200, "PERF_CTL_OR_CTR", 0xc001020b },
  { 0 },
};

/* Firmware places ACPI's ports and those of PCI devices, so theirs have no names. */
static const Range ports[] = {
  { 0x20, "PIC", 0x21 },
  { 0x40, "PIT timer", 0x43 },
  { 0x60, "keyboard" },
  { 0x61, "NMI status" },
  { 0x64, "keyboard" },
  { 0x70, "RTC", 0x71 },
  { 0x80, "I/O delay" },
  { 0xa0, "PIC", 0xa1 },
  { 0xb2, "SMI command" },
  { 0x170, "IDE", 0x177 },
  { 0x1ce, "VGA", 0x1d0 },
  { 0x1f0, "IDE", 0x1f7 },
  { 0x2e8, "serial port 4", 0x2ef },
  { 0x2f8, "serial port 2", 0x2ff },
  { 0x376, "IDE" },
  { 0x3b0, "VGA", 0x3df },
  { 0x3e8, "serial port 3", 0x3ef },
  { 0x3f6, "IDE" },
  { 0x3f0, "floppy", 0x3f7 },
  { 0x3f8, "serial port 1", 0x3ff },
  { 0x4d0, "PIC", 0x4d1 },
  { 0x510, "fw_cfg", 0x51b },
  { 0xcf9, "reset" },
  { 0xcf8, "PCI config", 0xcff },
  { 0x5658, "VMware port" },
  { 0 },
};

static const Range device_memory[] = {
  { 0xa0000, "VGA", 0xbffff },
  { 0xfec00000, "I/O APIC", 0xfec00fff },
  { 0xfed00000, "HPET", 0xfed003ff },
  { 0xfed40000, "TPM", 0xfed44fff },
  { 0xfee00000, "local APIC", 0xfee00fff },
  { 0 },
};

const char *
kp_exit_reason_explain (const char *reason)
{
  for (gsize i = 0; i < G_N_ELEMENTS (meanings); i++)
    for (const char *const *pattern = meanings[i].reasons; *pattern != NULL; pattern++)
      if (g_pattern_match_simple (*pattern, reason))
        return meanings[i].meaning;
  return NULL;
}

const char *
kp_exit_address_name (const char *access, guint64 address)
{
  const Range *range = g_str_equal (access, "msr")    ? msrs
                       : g_str_equal (access, "port") ? ports
                       : g_str_equal (access, "mmio") ? device_memory
                                                      : NULL;

  for (; range != NULL && range->name != NULL; range++)
    if (address >= range->first && address <= MAX (range->first, range->last))
      return range->name;
  return NULL;
}

char *
kp_exit_address_describe (const char *access, guint64 address)
{
  const char *name = kp_exit_address_name (access, address);
  const char *kind = g_str_equal (access, "msr")    ? "MSR"
                     : g_str_equal (access, "mmio") ? "MMIO"
                                                    : access;

  if (name == NULL)
    return g_strdup_printf ("%s 0x%" G_GINT64_MODIFIER "x", kind, address);
  if (g_str_equal (access, "msr"))
    return g_strdup_printf ("%s %s", kind, name);
  return g_strdup_printf ("%s 0x%" G_GINT64_MODIFIER "x (%s)", kind, address, name);
}
