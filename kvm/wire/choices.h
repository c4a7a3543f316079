/* What the user may choose about the view into a guest. */
#pragma once

typedef enum {
  KP_GUEST_SYMBOLS_AUTO,
  KP_GUEST_SYMBOLS_AGENT,
  KP_GUEST_SYMBOLS_MEMORY,
  KP_GUEST_SYMBOLS_QEMU_GA,
  KP_GUEST_SYMBOLS_NONE,
} KpGuestSymbols;

typedef enum {
  KP_GUEST_STACKS_AUTO,
  KP_GUEST_STACKS_REGISTERS,
  KP_GUEST_STACKS_SEARCH,
  KP_GUEST_STACKS_OFF,
} KpGuestStacks;

typedef enum {
  KP_GUEST_PROGRAMS_ON,
  KP_GUEST_PROGRAMS_OFF,
} KpGuestPrograms;
