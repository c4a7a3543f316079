/* What kvmprof and an unwinder say to each other. The unwinder asks, and kvmprof answers. */
#pragma once

#define KP_UNWINDER_ARGUMENT "--internal-host-unwinder"
#define KP_UNWINDER_NAME "kvmprof-unwind"

/* Of a path or a name. */
#define KP_UNWINDER_MAX_TEXT 4096

/* Numbers are varints. */
typedef enum {
  /* From the unwinder. */
  KP_UNWINDER_NEXT,       /* Asks for a turn, having answered all of the last one. */
  KP_UNWINDER_ANSWER,     /* To the turn's next STACK: see answers.h. */
  KP_UNWINDER_BINARY,     /* Asks for one that the turn's VM maps, by its number. */
  KP_UNWINDER_DEBUG_FILE, /* Asks for the host's, by its build ID. */
  KP_UNWINDER_FAILURE,    /* Why it can't go on, as a string. */

  /* From kvmprof. A turn is some of one VM's work, and runs from TURN to END. */
  KP_UNWINDER_TURN,     /* The VM's number. */
  KP_UNWINDER_MAPPINGS, /* All that it has now: start, end, offset, binary's number or 0, path. A
                         * binary with an empty path is a perf-PID.map. */
  KP_UNWINDER_STACK,    /* A KpRegs, and the bytes. */
  KP_UNWINDER_FORGET,   /* The VM has gone. */
  KP_UNWINDER_END,
  KP_UNWINDER_FILE, /* Comes with a descriptor, if there is such a file. */
} KpUnwinderMessage;
