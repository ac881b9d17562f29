/* The OpenCL dialect. */

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define NK_HAS_DOUBLE
#endif

#define NK_KERNEL __kernel __attribute__((reqd_work_group_size(NK_THREADS, 1, 1)))
#define NK_FUNCTION static inline
#define NK_GLOBAL __global
#define NK_LOCAL __local __attribute__((aligned(16)))
#define NK_THREAD ((int)get_local_id(0))
#define NK_GROUP ((int)get_group_id(0))
#define NK_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define NK_GLOBAL_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define NK_ATOMIC_OR atomic_or
#define NK_INFINITY INFINITY
#define NK_NAN NAN
