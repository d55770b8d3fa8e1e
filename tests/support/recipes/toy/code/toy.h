#ifdef __cplusplus
extern "C"
#endif
int toy_answer(float zero);
