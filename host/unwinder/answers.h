/* One VM's unwound stacks, as they travel from an unwinder. Each distinct frame goes once, and is
 * then known by its number, until the encoder says that the numbering starts again. */
#pragma once

#include "src/profile/frame.h"

typedef struct _KpAnswerEncoder KpAnswerEncoder;
typedef struct _KpAnswerDecoder KpAnswerDecoder;

KpAnswerEncoder *kp_answer_encoder_new (void);
void kp_answer_encoder_free (KpAnswerEncoder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpAnswerEncoder, kp_answer_encoder_free)

/* @frames: their strings are told apart by address, so they must live as long as @self is used. */
void kp_answer_encode (KpAnswerEncoder *self, const GArray *frames, guint64 top, GByteArray *out);

KpAnswerDecoder *kp_answer_decoder_new (void);
void kp_answer_decoder_free (KpAnswerDecoder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpAnswerDecoder, kp_answer_decoder_free)

/* Trusts nothing in @bytes. @frames: replaced; their strings last until the next call. */
gboolean kp_answer_decode (KpAnswerDecoder *self, KpCursor bytes, GArray *frames, guint64 *top,
                           GError **error);
