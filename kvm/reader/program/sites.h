/* What has been worked out about the places in one of a guest's files: their names, and the ways to
 * their callers. Processes that map the same file share it. */
#pragma once

#include "kvm/reader/program/landmarks.h"

typedef struct _KpSites KpSites;

/* The origins of a rule, from the surest. */
typedef enum {
  KP_FROM_TABLE,
  KP_FROM_BODY,    /* The code, from its function's entry. */
  KP_FROM_WAY_OUT, /* The code, on to a return. */
  KP_FROM_GUESS,
  KP_N_RULE_ORIGINS,
} KpRuleOrigin;

/* One instruction at which a frame was interrupted, or one return address. */
typedef struct {
  KpSites *owner;
  KpFrame frame;
  gboolean is_caller;
  KpLandmarkKind landmark;
  gboolean is_resident;
  gboolean follows_call;
  guint64 call_target; /* 0 if the call is through a pointer. */
} KpSite;

/* @binary: (transfer full). @path is copied. */
KpSites *kp_sites_new (KpBinary *binary, const char *path);
void kp_sites_free (KpSites *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSites, kp_sites_free)

const char *kp_sites_get_path (const KpSites *self);

/* Returns: about how many bytes it has allocated, with its binary's. */
gsize kp_sites_get_weight (const KpSites *self);

/* @file_offset: for a caller, of the byte before the return address.
 * @budget: how many instructions may be decoded, by this call and by those on its result.
 * Returns: (transfer none) (nullable): NULL if that is no code. Valid until kp_site_doubt(). */
KpSite *kp_sites_find (KpSites *self, guint64 file_offset, gboolean is_caller, gint64 *budget);

/* Finds the function's name and start, which a place that turns out to be no frame doesn't need. */
const KpFrame *kp_site_get_frame (KpSite *site);

/* Returns: (transfer none) (nullable) */
const KpFrameRule *kp_site_get_rule (KpSite *site, KpRuleOrigin origin);

/* Whether the way out passed no call, so that it can't have been misled. */
gboolean kp_site_has_certain_way_out (const KpSite *site);

/* Whether its file keeps a frame pointer in nearly every function. */
gboolean kp_site_keeps_frame_pointer (const KpSite *site);

/* Whether the call before @caller leads to @callee with no frame between.
 * @callee: (nullable): NULL for a JIT's code. */
KpReach kp_site_reach (KpSite *caller, KpSite *callee);

/* Finds the rule that @site has if the direct call before @caller has led to it. */
gboolean kp_site_find_rule_under (KpSite *site, const KpSite *caller, KpFrameRule *rule);

/* Makes @rule, which a stack has borne out, the one from its body. */
void kp_site_learn_rule (KpSite *site, const KpFrameRule *rule);

/* Says that a walk has ended here. If that may be for want of code, then now and then all that was
 * worked out without it is forgotten, which may end the life of any site of the file. */
void kp_site_doubt (KpSite *site);
