aneroid_layer(support LINKS Threads::Threads xxhash::headers)
aneroid_layer(ir USES support)
aneroid_layer(ops USES ir)
add_subdirectory(runtime/kernels)
