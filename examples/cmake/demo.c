#include <stdio.h>

#include "blur.h"

int main(void) {
  const uint16_t img[] = {0, 30, 60};
  uint16_t out[3];
  int code = blur(img, out, 1, 3);
  if (code != 0) {
    fprintf(stderr, "%s\n", blur_error(code));
    return 1;
  }
  printf("%d %d %d\n", out[0], out[1], out[2]);
  return 0;
}
