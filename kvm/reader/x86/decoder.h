/* One x86-64 instruction, decoded only as far as it bears on the stack. */
#pragma once

#include "src/unwind/kernel-walk.h"

#define KP_X86_MAX_INSTRUCTION_SIZE 15
#define KP_X86_MAX_CALL_SIZE 7 /* Without its prefixes. */
#define KP_X86_NO_REGISTER KP_X86_N_REGISTERS

typedef enum {
  KP_FLOW_UNKNOWN, /* It can't be read or decoded. */
  KP_FLOW_NEXT,
  KP_FLOW_NOP,
  KP_FLOW_HALT, /* A kernel goes on after it, and a program doesn't. */
  KP_FLOW_TRAP,
  KP_FLOW_CALL,
  KP_FLOW_JUMP,
  KP_FLOW_BRANCH,
  KP_FLOW_RETURN,
} KpFlow;

/* How a call, a jump or a branch finds its target. */
typedef enum {
  KP_TARGET_DIRECT,
  KP_TARGET_SLOT,  /* In a fixed place, as for an import. */
  KP_TARGET_TABLE, /* In an array. */
  KP_TARGET_POINTER,
} KpTargetKind;

/* Whether a call can have led to some code. */
typedef enum {
  KP_REACH_NEVER,
  KP_REACH_POSSIBLY, /* Through a pointer, which may have pointed anywhere. */
  KP_REACH_KNOWN,    /* Directly, by direct tail calls, or as it has been seen to before. */
} KpReach;

typedef enum {
  KP_EFFECT_NONE,
  KP_EFFECT_PUSH,  /* @source */
  KP_EFFECT_POP,   /* @destination */
  KP_EFFECT_SET,   /* @destination = @source + @offset */
  KP_EFFECT_LOAD,  /* @destination = [@source + @offset] */
  KP_EFFECT_STORE, /* [@destination + @offset] = @source */
  KP_EFFECT_LEAVE,
  KP_EFFECT_TEST_SP, /* Compares RSP with @source, as a loop that probes a large frame does. */
} KpEffect;

typedef struct {
  KpFlow flow;
  guint size;
  KpTargetKind target_kind;
  guint64 target;          /* If it is direct. */
  gboolean loads_distance; /* From an array, as a switch does in position-independent code. */

  KpEffect effect;
  guint8 destination; /* A KpX86Register, or KP_X86_NO_REGISTER. */
  guint8 source;
  guint16 spoilt; /* A bit for each register that it writes in some other way. */
  gint32 offset;
} KpDecoded;

KpDecoded kp_x86_decode (const guint8 *bytes, gsize size, guint64 address);

/* The same without its effects, which is quicker. */
KpDecoded kp_x86_decode_flow (const guint8 *bytes, gsize size, guint64 address);

/* Code can't be decoded backwards, so this tries each length that a call can have. A direct one
 * counts only if its target is from @lowest to @highest.
 * Returns: the call with which @bytes end, at @return_address; or KP_FLOW_NEXT if there is none. */
KpDecoded kp_x86_decode_call_before (const guint8 bytes[KP_X86_MAX_CALL_SIZE],
                                     guint64 return_address, guint64 lowest, guint64 highest);
