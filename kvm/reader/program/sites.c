#include "kvm/reader/program/sites.h"

#include "kvm/reader/program/functions.h"
#include "kvm/reader/program/way-out.h"

#define FORGET_INTERVAL_US G_TIME_SPAN_SECOND

/* What GLib and the allocator add to each. */
#define SITE_OVERHEAD 48

typedef struct {
  KpSite site;
  gboolean is_doubtful;
  gboolean is_described;
  KpRuleOrigin sought; /* The first origin that has not been asked. */
  KpWayOut way_out;
  guint64 function_end;
  KpFrameRule rules[KP_N_RULE_ORIGINS];

  /* The last function that a caller's call was seen not to enter, and whether it can reach that. */
  guint64 last_callee;
  KpReach last_reach;
} Site;

struct _KpSites {
  char *path;
  guint32 serial;
  KpInstructions code;
  KpProgramFunctions *functions;
  GHashTable *sites;
  gint64 forgotten_us;
};

KpSites *
kp_sites_new (KpBinary *binary, const char *path)
{
  static guint32 last_serial;
  KpSites *self = g_new0 (KpSites, 1);

  if (kp_binary_get_build_id (binary) == NULL)
    self->serial = last_serial = last_serial % G_MAXINT32 + 1;
  self->path = g_strdup (path);
  self->code.binary = binary;
  self->functions = kp_program_functions_new (&self->code);
  self->sites = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  return self;
}

void
kp_sites_free (KpSites *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->sites);
  kp_program_functions_free (self->functions);
  kp_binary_free (self->code.binary);
  g_free (self->path);
  g_free (self);
}

const char *
kp_sites_get_path (const KpSites *self)
{
  return self->path;
}

gsize
kp_sites_get_weight (const KpSites *self)
{
  return sizeof *self + g_hash_table_size (self->sites) * (sizeof (Site) + SITE_OVERHEAD) +
         kp_program_functions_get_weight (self->functions) +
         kp_binary_get_weight (self->code.binary);
}

static guint64
count_misses (const Site *self)
{
  return self->site.owner->code.n_misses;
}

static guint64
get_ip (const Site *self)
{
  return self->site.frame.offset + self->site.is_caller;
}

static void
look_at_code (Site *self)
{
  KpSite *site = &self->site;
  KpInstructions *code = &site->owner->code;
  const KpElfFunction *symbol = kp_binary_find_symbol (code->binary, site->frame.offset);
  const KpLandmark landmark = kp_find_landmark (code, get_ip (self), site->is_caller, symbol);
  const KpDecoded instruction = site->is_caller
                                    ? kp_instructions_decode_call_before (code, get_ip (self))
                                    : kp_instructions_decode_flow (code, get_ip (self));

  site->is_resident = instruction.flow != KP_FLOW_UNKNOWN;
  site->follows_call = site->is_caller && instruction.flow == KP_FLOW_CALL;
  site->call_target = site->follows_call ? instruction.target : 0;
  site->landmark = landmark.kind;
  if (symbol != NULL && landmark.kind != KP_LANDMARK_SIGNAL) {
    site->frame.name = symbol->name;
    site->frame.function_offset = symbol->start;
  } else if (landmark.kind != KP_LANDMARK_NONE) {
    site->frame.name = landmark.name;
    site->frame.function_offset = landmark.start;
  }
  self->is_described = site->frame.name != NULL;
}

static Site *
site_new (KpSites *owner, guint64 address, gboolean is_caller)
{
  const KpBinary *binary = owner->code.binary;
  const guint64 n_misses = owner->code.n_misses;
  Site *self = g_new0 (Site, 1);

  self->site = (KpSite){ owner, { .layer = KP_LAYER_GUEST_USER, .offset = address }, is_caller };
  self->site.frame.mapping =
      (KpMapping){ owner->path, kp_binary_get_build_id (binary),
                   kp_binary_has_header (binary) ? NULL : KP_SECTION_UNREAD_FILE,
                   .serial = owner->serial };
  look_at_code (self);
  self->is_doubtful = count_misses (self) != n_misses;
  return self;
}

KpSite *
kp_sites_find (KpSites *self, guint64 file_offset, gboolean is_caller, gint64 *budget)
{
  gpointer key = GSIZE_TO_POINTER (file_offset << 1 | (is_caller ? 1 : 0));
  Site *site = g_hash_table_lookup (self->sites, key);
  guint64 address;

  self->code.budget = budget;
  if (site == NULL && kp_binary_place_code (self->code.binary, file_offset, &address)) {
    site = site_new (self, address, is_caller);
    g_hash_table_insert (self->sites, key, site);
  }
  return (KpSite *) site;
}

const KpFrame *
kp_site_get_frame (KpSite *site)
{
  Site *self = (Site *) site;
  const guint64 n_misses = count_misses (self);

  if (!self->is_described) {
    site->frame.function_offset =
        kp_program_functions_find_start (site->owner->functions, site->frame.offset);
    self->is_described = TRUE;
    self->is_doubtful |= count_misses (self) != n_misses;
  }
  return &site->frame;
}

static void
seek_in_table (Site *self)
{
  KpSite *site = &self->site;
  KpFrameRule rule;
  const KpTableAnswer answer =
      kp_binary_find_rule (site->owner->code.binary, site->frame.offset, &rule);

  if (answer == KP_TABLE_RULE)
    self->rules[KP_FROM_TABLE] = rule;
  else if (answer == KP_TABLE_OUTERMOST)
    site->landmark = KP_LANDMARK_ROOT;
}

static void
seek_in_body (Site *self)
{
  const guint64 address = self->site.frame.offset;
  const KpProgramFunction function =
      kp_program_functions_find (self->site.owner->functions, address);
  const KpBodyRow *row = function.body != NULL ? kp_body_find_row (function.body, address) : NULL;

  self->function_end = function.range.end;
  if (row != NULL)
    self->rules[row->is_guessed || function.body->is_unbalanced ? KP_FROM_GUESS : KP_FROM_BODY] =
        row->rule;
}

const KpFrameRule *
kp_site_get_rule (KpSite *site, KpRuleOrigin origin)
{
  Site *self = (Site *) site;
  const guint64 n_misses = count_misses (self);

  /* Each origin builds on those before it. */
  for (; self->sought <= origin; self->sought++) {
    if (self->sought == KP_FROM_TABLE)
      seek_in_table (self);
    else if (self->sought == KP_FROM_BODY)
      seek_in_body (self);
    else if (self->sought == KP_FROM_WAY_OUT)
      self->way_out = kp_find_way_out (&site->owner->code, get_ip (self), self->function_end,
                                       site->is_caller, &self->rules[KP_FROM_WAY_OUT]);
  }
  self->is_doubtful |= count_misses (self) != n_misses;

  /* Where the function has a switch, a jump through a pointer is more likely that. */
  if (origin == KP_FROM_WAY_OUT && self->way_out == KP_WAY_BY_POINTER &&
      self->rules[KP_FROM_GUESS].sp.kind != KP_VALUE_UNKNOWN)
    return NULL;
  return self->rules[origin].sp.kind != KP_VALUE_UNKNOWN ? &self->rules[origin] : NULL;
}

gboolean
kp_site_has_certain_way_out (const KpSite *site)
{
  return ((const Site *) site)->way_out == KP_WAY_CERTAIN;
}

gboolean
kp_site_keeps_frame_pointer (const KpSite *site)
{
  return kp_program_functions_keep_frame_pointers (site->owner->functions);
}

KpReach
kp_site_reach (KpSite *caller, KpSite *callee)
{
  const gboolean is_near = callee != NULL && callee->owner == caller->owner;
  const guint64 start = is_near ? kp_site_get_frame (callee)->function_offset : 0;
  Site *self = (Site *) caller;
  const guint64 n_misses = count_misses (self);

  if (!caller->follows_call)
    return KP_REACH_NEVER;
  if (caller->call_target == 0)
    return KP_REACH_POSSIBLY;
  if (caller->call_target == start)
    return KP_REACH_KNOWN;
  if (self->last_callee != start || self->last_reach == KP_REACH_NEVER) {
    self->last_callee = start;
    self->last_reach = kp_program_functions_reach (caller->owner->functions, caller->call_target,
                                                   is_near ? callee->frame.offset : 0, start);
    self->is_doubtful |= count_misses (self) != n_misses;
  }
  return self->last_reach;
}

gboolean
kp_site_find_rule_under (KpSite *site, const KpSite *caller, KpFrameRule *rule)
{
  const KpBodyRow *row = caller->owner == site->owner && caller->call_target != 0
                             ? kp_body_find_row (kp_program_functions_enter (site->owner->functions,
                                                                             caller->call_target),
                                                 site->frame.offset)
                             : NULL;

  if (row != NULL)
    *rule = row->rule;
  return row != NULL;
}

void
kp_site_learn_rule (KpSite *site, const KpFrameRule *rule)
{
  ((Site *) site)->rules[KP_FROM_BODY] = *rule;
}

static gboolean
is_doubtful (gpointer key, gpointer site, gpointer unused)
{
  return ((const Site *) site)->is_doubtful;
}

void
kp_site_doubt (KpSite *site)
{
  KpSites *owner = site->owner;
  const gint64 now_us = g_get_monotonic_time ();

  if (*owner->code.budget >= 0 &&
      (!((const Site *) site)->is_doubtful || now_us - owner->forgotten_us < FORGET_INTERVAL_US))
    return;
  owner->forgotten_us = now_us;
  owner->code.window_size = 0;
  g_hash_table_foreach_remove (owner->sites, is_doubtful, NULL);
  kp_program_functions_forget_doubts (owner->functions);
}
