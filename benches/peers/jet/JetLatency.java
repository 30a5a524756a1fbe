import static com.hazelcast.jet.core.SlidingWindowPolicy.tumblingWinPolicy;

import com.hazelcast.jet.config.ProcessingGuarantee;
import com.hazelcast.jet.core.AbstractProcessor;
import com.hazelcast.jet.core.Watermark;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;

/** Times Jet's window results against a fixed sending schedule, as WORKLOADS.md specifies. */
public final class JetLatency {
    private static final long KEYS = 128;
    private static final long RECORDS_PER_MILLI = 1_000;
    private static final List<Stopwatch> SINKS = new CopyOnWriteArrayList<>();

    private JetLatency() {}

    public static void main(String[] args) {
        Options options =
                Options.parse(
                        args, 0, "JetLatency --records N --workers W --warm-up RECORDS [--seed S]");
        try (Member member = new Member(options.workers())) {
            Graph events = new Graph(options.workers(), () -> new Schedule(options));
            boolean hasState = options.keys() > 0;
            member.run(
                    (hasState ? events.keepingTotals(KEYS) : events)
                            .windowInTwoStages(tumblingWinPolicy(1), false)
                            .sink(() -> new Stopwatch(options)),
                    hasState ? ProcessingGuarantee.EXACTLY_ONCE : ProcessingGuarantee.NONE);
        }
        System.out.printf(
                Locale.ROOT,
                "{\"engine\":\"jet\",\"workload\":\"latency\",\"records\":%d,\"workers\":%d,"
                        + "\"results\":%d,\"counted\":%d,\"sum\":%d,\"delays\":%s}%n",
                options.records(),
                options.workers(),
                SINKS.stream().mapToLong(sink -> sink.results).sum(),
                SINKS.stream().mapToLong(sink -> sink.counted).sum(),
                SINKS.stream().mapToLong(sink -> sink.sum).sum(),
                SINKS.stream()
                        .flatMap(sink -> sink.delays.entrySet().stream())
                        .map(delay -> List.of(delay.getKey(), delay.getValue()[0]))
                        .toList());
    }

    /** The clock of the schedule, on which record {@code i} is due at {@code i}. */
    private static long micros() {
        long started = GeneratorP.STARTED.get();
        return (System.nanoTime() - started) / 1_000;
    }

    /** Releases each record when it is due. */
    private static final class Schedule extends GeneratorP {
        Schedule(Options options) {
            super(options, 0, 1, JetBench.events(Math.max(KEYS, options.keys())));
        }

        @Override
        long due() {
            return micros() + 1;
        }

        @Override
        long time(long i, long r) {
            return i / RECORDS_PER_MILLI;
        }
    }

    private static final class Stopwatch extends AbstractProcessor {
        /** The number of results for each delay in microseconds. */
        private final Map<Long, long[]> delays = new HashMap<>();

        private final Options options;
        private long results;
        private long counted;
        private long sum;

        Stopwatch(Options options) {
            this.options = options;
        }

        @Override
        protected boolean tryProcess(int ordinal, Object item) {
            Graph.Result result = (Graph.Result) item;
            // Every partition must pass the end, and the last does so with this record.
            long closer = result.end() * RECORDS_PER_MILLI + options.workers() - 1;
            long delay = micros() - closer;
            if (closer >= options.warmUp() && closer < options.records()) {
                if (delay < 0) {
                    throw new IllegalStateException("a window fired before it closed");
                }
                delays.computeIfAbsent(delay, unseen -> new long[1])[0]++;
            }
            results++;
            counted += result.totals()[0];
            sum += result.totals()[1];
            return true;
        }

        @Override
        public boolean tryProcessWatermark(Watermark watermark) {
            return true;
        }

        @Override
        public boolean complete() {
            SINKS.add(this);
            return true;
        }
    }
}
