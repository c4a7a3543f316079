/* The relay's messages. A line outlives the callers that use it, and one may die in mid-frame, so
 * frames stand between newlines, where a reader can always find the next, and name their job. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  FRAME_MAX_PAYLOAD = 32768,
  FRAME_CHUNK = 4096, /* How much of a stream travels in one frame. */
};

typedef enum {
  FRAME_START = 'r',  /* The command's arguments, each ended by a NUL. */
  FRAME_STDIN = 'i',  /* Empty at the end of input. Only one is under way at a time. */
  FRAME_SIGNAL = 'k', /* One byte: a signal for the job's process group. */
  FRAME_WANT_STDIN = 'w',
  FRAME_STDOUT = 'o',
  FRAME_STDERR = 'e',
  FRAME_EXIT = 'x', /* One byte: the status, as a shell gives it. */
} FrameType;

typedef struct {
  uint32_t job;
  uint32_t type;
  char payload[FRAME_MAX_PAYLOAD];
  size_t size;
} Frame;

typedef void (*FrameHandler) (const Frame *frame, void *data);

/* Starts out zeroed. */
typedef struct {
  Frame frame;
  size_t n_filled;
  bool escaped;
} FrameReader;

/* Reads once from @fd and hands on each frame that this completes. Returns: false at the end. */
bool frame_read (FrameReader *reader, int fd, FrameHandler handler, void *data);

/* Blocks until the frame is written. Returns: false if the line is gone. */
bool frame_write (int fd, uint32_t job, FrameType type, const void *payload, size_t size);

bool write_all (int fd, const char *bytes, size_t size);
