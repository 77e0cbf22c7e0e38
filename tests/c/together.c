/* Uses two libraries, as C and as C++. It writes their results, and checks what it can by itself. */
#include <assert.h>
#include <dirent.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "blur.h"
#include "blur.h"
#include "gamma.h"

enum { H = 300, W = 1001, PITCH = 2 * W + 7, THREADS = 3 };
static uint16_t deep[H][W], blurred[H][W], again[H][W], wide[H][PITCH];
static uint8_t colour[H][W][3], corrected[H][W][3];

#define FAILS(call, text) assert(strstr(blur_error(call), text))

static int thread_count(void) {
  DIR *tasks = opendir("/proc/self/task");
  int count = 0;
  while (readdir(tasks)) count++;
  closedir(tasks);
  return count;
}

static void *blur_again(void *unused) {
  uint16_t *out = (uint16_t *)malloc(sizeof blurred);
  assert(blur(deep[0], out, H, W) == 0 && memcmp(out, blurred, sizeof blurred) == 0);
  free(out);
  return unused;
}

static void check_layouts(void) {
  /* In place; then upside down, into the right half of the rows that hold the input. */
  memcpy(again, deep, sizeof deep);
  assert(blur(again[0], again[0], H, W) == 0 && memcmp(again, blurred, sizeof again) == 0);
  for (int y = 0; y < H; y++) memcpy(wide[y], deep[y], sizeof deep[y]);
  assert(blur_strided(wide[0], PITCH, &wide[H - 1][W], -PITCH, H, W) == 0);
  for (int y = 0; y < H; y++) {
    assert(memcmp(&wide[H - 1 - y][W], blurred[y], sizeof deep[y]) == 0 && wide[y][2 * W] == 0);
    assert(memcmp(wide[y], deep[y], sizeof deep[y]) == 0);
  }
  assert(blur_strided(wide[H - 1], -PITCH, again[H - 1], -W, H, W) == 0 && memcmp(again, blurred, sizeof again) == 0);
  assert(blur(NULL, NULL, 0, 5) == 0 && blur(NULL, NULL, 5, 0) == 0);
}

static void check_errors(void) {
  FAILS(blur(deep[0], again[0], -1, W), "`H` is negative");
  FAILS(blur(deep[0], again[0], H, INT32_MIN), "`W` is negative");
  FAILS(blur(deep[0], again[0], INT32_MAX, INT32_MAX), "larger than the address space");
  FAILS(blur(NULL, again[0], H, W), "`img` is a null pointer");
  FAILS(blur(deep[0], NULL, H, W), "`out` is a null pointer");
  FAILS(blur_strided(deep[0], W, again[0], W - 1, H, W), "rows overlap");
  FAILS(blur_strided(deep[0], INT64_MIN, again[0], W, H, W), "stride of `img`");
  FAILS(0, "no error");
  FAILS(-3, "unknown");
  FAILS(INT32_MAX, "unknown");
  assert(blur(deep[0], deep[0], 1 << 26, 1 << 26) == LAMINA_OUT_OF_MEMORY); /* for the copy */
}

int main(int count, char **words) {
  for (int k = 0; k < H * W; k++) deep[k / W][k % W] = (uint16_t)(k * 7919u);
  for (int k = 0; k < H * W * 3; k++) colour[k / 3 / W][k / 3 % W][k % 3] = (uint8_t)(k * 31u);
  int before = thread_count();
  lamina_set_threads(THREADS);
  assert(blur(deep[0], blurred[0], H, W) == 0);
  assert(thread_count() == before + THREADS - 1);
  assert(run_gamma(colour[0][0], 1.8f, corrected[0][0], H, W) == 0);
  assert(thread_count() == before + THREADS - 1); /* one pool serves both */
  check_layouts();
  check_errors();

  pthread_t other;
  pthread_create(&other, NULL, blur_again, NULL);
  blur_again(NULL);
  pthread_join(other, NULL);
  if (count > 1 && strcmp(words[1], "fork") == 0) {
    int status;
    if (fork() == 0) _exit((before = thread_count(), blur_again(NULL), thread_count() != before + THREADS - 1));
    assert(wait(&status) > 0 && status == 0);
  }
  fwrite(blurred, 1, sizeof blurred, stdout);
  fwrite(corrected, 1, sizeof corrected, stdout);
  return 0;
}
