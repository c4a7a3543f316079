/* The places where a stack begins, or goes on in an interrupted frame. No call leads to them and
 * stripping takes their names, but their code gives them away. */
#pragma once

#include "kvm/reader/program/instructions.h"

typedef enum {
  KP_LANDMARK_NONE,
  KP_LANDMARK_ROOT,
  KP_LANDMARK_SIGNAL, /* A handler returns here, with the interrupted registers on the stack. */
} KpLandmarkKind;

typedef struct {
  KpLandmarkKind kind;
  const char *name; /* For want of a symbol. */
  guint64 start;
} KpLandmark;

/* @ip: a return address if @is_caller. @symbol: (nullable): the function that it lies in. */
KpLandmark kp_find_landmark (KpInstructions *code, guint64 ip, gboolean is_caller,
                             const KpElfFunction *symbol);
