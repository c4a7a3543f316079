/* The few members of the host kernel's structures that the programs read. libbpf finds their
 * offsets in the running kernel's BTF when it loads them. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct hlist_node {
  struct hlist_node *next;
};

struct hlist_head {
  struct hlist_node *first;
};

struct rb_node {
  struct rb_node *rb_right;
  struct rb_node *rb_left;
};

struct rb_root {
  struct rb_node *rb_node;
};

struct file {
  void *private_data;
};

struct fdtable {
  struct file **fd;
};

struct files_struct {
  struct fdtable *fdt;
};

struct mm_struct {
  void *pgd;
};

struct task_struct {
  void *stack;
  struct mm_struct *mm;
  struct files_struct *files;
  struct pid *thread_pid;
  struct hlist_head preempt_notifiers;
};

struct pt_regs___tick {
  unsigned long ip;
  unsigned long sp;
};

struct perf_event {
  struct {
    struct {
      __s64 _softexpires;
    } hrtimer;
  } hw;
};

/* What the context of a perf event's program really is. */
struct bpf_perf_event_data_kern {
  struct pt_regs___tick *regs;
  struct perf_event *event;
};

struct rb_root_cached {
  struct rb_root rb_root;
};

struct interval_tree_node {
  unsigned long start;
  unsigned long last;
};

struct kvm_memory_slot {
  struct rb_node gfn_node[2];
  __u64 base_gfn;
  unsigned long npages;
  unsigned long userspace_addr;
};

struct kvm_memslots {
  struct rb_root_cached hva_tree;
  struct rb_root gfn_tree;
  int node_idx;
};

struct kvm_memslots___5_16 {
  int used_slots;
  struct kvm_memory_slot memslots[];
};

struct kvm_arch {
  __u64 wall_clock;
};

struct kvm {
  struct mm_struct *mm;
  struct kvm_memslots *memslots[1];
  struct kvm_arch arch;
};

struct kvm_run {
  __u32 exit_reason;
};

struct kvm_vcpu_arch {
  unsigned long regs[17];
  __u32 regs_avail;
  unsigned long cr0;
  unsigned long cr3;
  unsigned long cr4;
  __u64 efer;
  int last_vmentry_cpu;
  bool guest_state_protected;
};

/* Newer kernels, such as 7.3, keep RIP apart from the other registers. */
struct kvm_vcpu_arch___own_rip {
  unsigned long rip;
  unsigned long regs_avail[1];
};

struct kvm_vcpu_stat {
  __u64 exits;
  __u64 guest_mode;
};

struct preempt_notifier {
  struct hlist_node link;
};

struct kvm_vcpu {
  struct kvm *kvm;
  struct preempt_notifier preempt_notifier;
  int vcpu_id;
  struct kvm_run *run;
  struct pid *pid;
  struct kvm_vcpu_arch arch;
  struct kvm_vcpu_stat stat;
};

/* AMD. A vcpu_svm begins with its kvm_vcpu. */

struct vmcb_control_area {
  __u32 exit_code;
};

struct vmcb_save_area {
  __u8 cpl;
  __u64 cr4;
  __u64 cr3;
  __u64 lstar;
};

struct vmcb {
  struct vmcb_control_area control;
  struct vmcb_save_area save;
};

struct kvm_vmcb_info {
  struct vmcb *ptr;
};

struct vcpu_svm {
  struct vmcb *vmcb;
  struct kvm_vmcb_info vmcb01;
};

/* Intel. So does a vcpu_vmx. */

union vmx_exit_reason {
  __u32 full;
};

struct vmx_uret_msr {
  __u64 data;
};

struct vcpu_vmx {
  struct vmx_uret_msr guest_uret_msrs[2];
  union vmx_exit_reason exit_reason;
};

/* Linux 6.16 moved the exit reason to a part that is shared with TDX. */
struct vcpu_vt {
  union vmx_exit_reason exit_reason;
};

struct vcpu_vmx___6_16 {
  struct vcpu_vt vt;
};

#pragma clang attribute pop
