// Executes a launch, one block after another. These are the functions that Python calls, from one thread at a time.
#include "async_copies.h"
#include "block_races.h"
#include "queries.h"
#include "signals.h"

namespace smemcheck {
namespace {

// A store that is still to be judged comes before whatever the thread does next.
template <auto Service> struct Settled;
template <class Result, class... Parameters, Result (*Service)(Parameters...)> struct Settled<Service> {
    static Result call(Parameters... arguments) {
        accesses::settle();
        return Service(arguments...);
    }
};

void fence() { running().has_fenced = true; }

void on_fault(FaultKind kind, const void* address, Range range, const char* text) {
    const Fault fault = {
        .kind = kind, .event = event(Action::Read), .place = place_of(address), .range = range, .text = text
    };
    switch (kind) {
    case FaultKind::Subscript:
        running().subscript_location = location(), running().subscript = range.index, running().subscripted_type = text;
        return;
    case FaultKind::StackOverflow: return report(fault);
    case FaultKind::ArrayIndex:
    case FaultKind::TileIndex:
    case FaultKind::TileView: return derail(fault);
    case FaultKind::Misaligned:
        if (!accesses::is_device(address)) return;  // the compiler lays out a thread's own variables as it needs them
        [[fallthrough]];
    default: abandon(fault);
    }
}

Services services;

void open_services() {
    services = {
        .read = accesses::read,
        .write = accesses::write,
        .copy = accesses::copy,
        .copy_async = async_copies::start,
        .commit_async = async_copies::commit,
        .wait_async = async_copies::wait,
        .fence = Settled<fence>::call,
        .barrier = Settled<scheduler::barrier>::call,
        .collective = Settled<scheduler::collective>::call,
        .static_shared = shared_memory::static_shared,
        .allocate_tile = Settled<shared_memory::allocate_tile>::call,
        .reset_tiles = Settled<shared_memory::reset_tiles>::call,
        .query_started = queries::started,
        .query_used = queries::used,
        .fault = Settled<on_fault>::call,
        .dynamic_shared = shared_memory::slot(0),
        .shared_base = address_space::base,
    };
}

void reset_port() {
    port->path = port->site = 0;
    port->atomicity = Atomicity::None;
    port->exit = Exit::Unexplained;
    port->is_printing = false;
}

void run_thread() {
    reset_port();
    queries::begin_thread();
    has_progressed = true;
    launch->entry(launch->arguments, 0, launch->thread_count);
    accesses::settle();
    has_progressed = true;
    scheduler::end_thread();
}

bool run_watched_block() {
    is_derailed = false;
    accesses::pending.bytes.size = accesses::slice_left = 0;
    accesses::last_address = nullptr;
    ordering::begin_block();
    shared_memory::begin_block();
    races::begin_block();
    async_copies::begin_block();
    const bool has_finished = signals::protect(scheduler::run_threads);
    if (has_finished) races::end_block();
    return has_finished;
}

bool watch_block(u64 block) {
    port->block = block;
    undefined::source_count = 0;
    if (!run_watched_block()) return false;
    if (launch->grid_size > 1) block_races::end_block();
    if (undefined::source_count && !is_derailed) undefined::report_those_that_matter(run_watched_block);
    return true;
}

bool run_plain_block(u64 block) {
    const u64 first = block * launch->block_size, end = smaller(first + launch->block_size, launch->thread_count);
    return signals::protect([=] { launch->entry(launch->arguments, first, end); });
}

void begin_launch() {
    port->services = &services;
    port->block_size = launch->block_size, port->grid_size = launch->grid_size;
    port->thread = 0;
    port->is_replay = is_derailed = false;
    reset_port();
    if (!launch->is_watched) return;
    shared_memory::begin_launch();
    fibers::provide(launch->block_size, run_thread);
    if (!launch->trace_count) trace::entries.empty();
    if (launch->next_block == 0) block_races::writers.empty(), ordering::has_launch_released = false;
}

}  // namespace

extern "C" bool smemcheck_open() {
    address_space::open();
    heap::open();
    shared_memory::open();
    races::open();
    block_races::writers.open();
    undefined::open();
    fibers::open();
    accesses::open();
    async_copies::open();
    trace::open();
    signals::open();
    open_services();
    return !has_run_out_of_address_space;
}

extern "C" void* smemcheck_allocate(u64 size) { return heap::allocate(size); }

extern "C" void smemcheck_release(void* start) { heap::release(start); }

// Pauses between blocks a few times a second, so that Python can see an interrupt.
extern "C" Status smemcheck_run(Launch* requested) {
    launch = requested, port = launch->port;
    begin_launch();
    signals::install();
    Status status = Status::Finished;
    while (status == Status::Finished && launch->next_block < launch->end_block) {
        if (signals::has_ticked)
            status = Status::Paused;
        else if (launch->is_watched ? watch_block(launch->next_block) : run_plain_block(launch->next_block))
            ++launch->next_block;
        else
            status = Status::Abandoned;
    }
    signals::remove();
    fflush(nullptr);
    if (status != Status::Paused) block_races::writers.empty();
    return status;
}

}  // namespace smemcheck
