/* How to get from a place in a program to its caller. Tables and code both give such rules. */
#pragma once

#include "src/unwind/kernel-walk.h"

#define KP_X86_BX 3

typedef enum {
  KP_VALUE_UNKNOWN,
  KP_VALUE_REGISTER, /* @base + @offset */
  KP_VALUE_LOADED,   /* The word at that address, + @addend. */
  KP_VALUE_INDIRECT, /* The word at that number, as where a function has realigned its stack. */
} KpValueKind;

/* A number, in terms of the registers at that place. */
typedef struct {
  guint8 kind; /* KpValueKind */
  guint8 base; /* KpX86Register */
  gint16 addend;
  gint32 offset;
} KpValue;

/* The caller's registers. Only RBP and RBX ever stand in for RSP across a call. */
typedef struct {
  KpValue sp; /* Unknown if there is no rule. */
  KpValue ip;
  KpValue bp;
  KpValue bx;
} KpFrameRule;

static inline KpValue
kp_value_of_register (guint base, gint32 offset)
{
  return (KpValue){ KP_VALUE_REGISTER, base, .offset = offset };
}

static inline KpValue
kp_value_loaded_from (guint base, gint32 offset)
{
  return (KpValue){ KP_VALUE_LOADED, base, .offset = offset };
}
