/* What advice on nameless code has to know about the system on which names were sought. An archive
 * carries these facts in place of the advice, so that it can't offer a command of its own. */
#pragma once

#include "src/naming/origins.h"
#include "src/naming/packages.h"

/* The numbers are part of the archive's format. */
typedef enum {
  KP_SERVERS_NONE = 0,       /* None is configured for its distribution. */
  KP_SERVERS_CONFIGURED = 1, /* --debuginfod would ask them. */
  KP_SERVERS_ASKED = 2,
  KP_N_SERVER_STATES,
} KpServerState;

typedef struct {
  KpPackages *packages; /* NULL until it is examined. */
  KpServerState servers;

  /* By the build ID of a nameless program: its package, "" if it is of no known one, or NULL if
   * the system doesn't have that build. */
  GTree *owners;
} KpSystem;

KpSystem kp_system_new (void);
void kp_system_clear (KpSystem *self);

/* It is the system under --symfs, or else this one. */
void kp_system_examine (KpSystem *self, const KpSymbolOrigins *origins);
void kp_system_examine_program (KpSystem *self, const KpSymbolOrigins *origins,
                                const KpMapping *program);
