/* Finds the spells in which a thread or a disk stood still. A file has them in pieces, one for each
 * second, and loading sums those pieces up, so they are joined on the way in. */
#pragma once

#include "src/profile/profile.h"

typedef struct _KpSpellFinder KpSpellFinder;

/* @profile must have its facts and chunks. It gets the spells that reach into @range. */
KpSpellFinder *kp_spell_finder_new (KpProfile *profile, KpSpan range);
void kp_spell_finder_free (KpSpellFinder *self);

/* These take what is not yet cut to the range, as late as the format allows. */
void kp_spell_finder_add_event (KpSpellFinder *self, const KpEvent *event);
void kp_spell_finder_add_tally (KpSpellFinder *self, const KpTally *tally);

void kp_spell_finder_finish (KpSpellFinder *self);
