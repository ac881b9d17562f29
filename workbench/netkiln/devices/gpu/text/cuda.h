/* The CUDA dialect. */

#define long long long /* 64 bits on Windows too, as in OpenCL */
#define NK_HAS_DOUBLE

#define NK_KERNEL extern "C" __global__ __launch_bounds__(NK_THREADS)
#define NK_FUNCTION static __device__ __forceinline__
#define NK_GLOBAL
#define NK_LOCAL __shared__ __align__(16)
#define NK_THREAD ((int)threadIdx.x)
#define NK_GROUP ((int)blockIdx.x)
#define NK_BARRIER __syncthreads()
#define NK_GLOBAL_BARRIER __syncthreads() /* the group also sees what its threads wrote to global memory */
#define NK_ATOMIC_OR atomicOr
#define NK_INFINITY __int_as_float(0x7F800000)
#define NK_NAN __int_as_float(0x7FC00000)
