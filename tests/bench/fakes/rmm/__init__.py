has_pool = False


def reinitialize(pool_allocator, initial_pool_size):
    global has_pool
    has_pool = pool_allocator and initial_pool_size > 0
