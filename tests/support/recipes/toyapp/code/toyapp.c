#include <stdio.h>
#include <toy.h>

int main(void) { return printf("%d\n", toy_answer(0)) < 0; }
