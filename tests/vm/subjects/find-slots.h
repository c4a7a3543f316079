/* What find-slots.c asks its BPF program, and the answer. */
#pragma once

#include "kvm/wire/abi.h"

typedef struct {
  __u64 vm_fd;
  __u64 gpa;
  __u64 hva;
  KpSlot slot;
  __u64 is_guest_memory;
} SlotQuery;
