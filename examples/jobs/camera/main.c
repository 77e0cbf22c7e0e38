/* Reads NV12 frames from standard input, and prints each one's three likeliest classes. */
#include <stdio.h>
#include <stdlib.h>

#include "watch.h"

int main(int argc, char **argv) {
  int width = argc == 3 ? atoi(argv[1]) : 0, height = argc == 3 ? atoi(argv[2]) : 0;
  if (width <= 0 || height <= 0) {
    fprintf(stderr, "usage: watch WIDTH HEIGHT < FRAMES\n");
    return 2;
  }
  size_t pixels = (size_t)width * height, bytes = pixels + (size_t)(width / 2 + width % 2) * (height / 2 + height % 2) * 2;
  uint8_t *frame = malloc(bytes);
  float chances[1000] = {0};
  int32_t labels[3];
  int code = frame ? 0 : LAMINA_OUT_OF_MEMORY;

  for (long n = 0; code == 0 && fread(frame, bytes, 1, stdin) == 1; n++) {
    code = watch(frame, frame + pixels, chances, n ? 0.8f : 0, chances, labels, height, width);
    for (int place = 0; code == 0 && place < 3; place++)
      printf("%d %.2f%s", labels[place], chances[labels[place]], place < 2 ? ", " : "\n");
  }
  free(frame);
  if (code != 0) fprintf(stderr, "%s\n", watch_error(code));
  return code != 0;
}
