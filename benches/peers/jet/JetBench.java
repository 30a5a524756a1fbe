import static com.hazelcast.jet.core.SlidingWindowPolicy.slidingWinPolicy;
import static com.hazelcast.jet.core.SlidingWindowPolicy.tumblingWinPolicy;

import com.hazelcast.jet.core.AbstractProcessor;
import com.hazelcast.jet.core.DAG;
import com.hazelcast.jet.core.Watermark;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The workloads on Hazelcast Jet, with one cooperative thread for each worker.
 *
 * <p>The clock runs from the first read to the end of the last sink, after a shorter run of the
 * same job has warmed the JVM.
 */
public final class JetBench {
    private static final int WARM_UP_DIVISOR = 2;
    private static final long LEVEL_STEP = 50_000;
    private static final AtomicLong RESULTS = new AtomicLong();
    private static final AtomicLong CHECKSUM = new AtomicLong();
    private static final AtomicLong FINISHED = new AtomicLong();

    private JetBench() {}

    public static void main(String[] args) {
        Options options =
                Options.parse(args, 1, "JetBench WORKLOAD --records N --workers W [--seed S]");
        long fewer = options.records() / WARM_UP_DIVISOR;
        DAG warmUp = job(args[0], new Options(fewer, options.workers(), options.seed(), 0, 0));
        try (Member member = new Member(options.workers())) {
            member.run(warmUp);
            System.gc();
            RESULTS.set(0);
            CHECKSUM.set(0);
            GeneratorP.STARTED.set(0);
            member.run(job(args[0], options));
        }
        System.out.printf(
                Locale.ROOT,
                "{\"engine\":\"jet\",\"workload\":\"%s\",\"records\":%d,\"workers\":%d,"
                        + "\"seconds\":%.6f,\"results\":%d,\"checksum\":\"%s\"}%n",
                args[0],
                options.records(),
                options.workers(),
                (FINISHED.get() - GeneratorP.STARTED.get()) / 1e9,
                RESULTS.get(),
                Long.toUnsignedString(CHECKSUM.get()));
    }

    private static DAG job(String workload, Options options) {
        Graph results =
                switch (workload) {
                    case "tumbling" ->
                            source(options, 1_000, scaledEvents(1_024))
                                    .windowInTwoStages(tumblingWinPolicy(1_000), false);
                    case "tumbling_wide" ->
                            source(options, 1_000, scaledEvents(1_000_000))
                                    .windowInOneStage(tumblingWinPolicy(20_000));
                    case "sliding" ->
                            source(options, 1_000, events(1_024))
                                    .windowInTwoStages(slidingWinPolicy(60_000, 1_000), true);
                    case "session" -> source(options, 100, events(100_000)).sessions(2_302);
                    case "word_count" ->
                            source(options, 1_000, words())
                                    .windowInTwoStages(tumblingWinPolicy(1_000), false);
                    case "keyed_process" ->
                            source(options, GeneratorP.NO_WATERMARKS, events(100_000))
                                    .byKey(Levels::new);
                    default -> throw new IllegalArgumentException("unknown workload " + workload);
                };
        return results.sink(Tally::new);
    }

    private static Graph source(Options options, long stride, GeneratorP.Generator generator) {
        return new Graph(
                options.workers(), () -> new GeneratorP(options, Records.LAG, stride, generator));
    }

    static GeneratorP.Generator events(long keys) {
        return (r, time, out) ->
                out.accept(new Graph.Event(Records.key(r, keys), Records.value(r), time));
    }

    private static GeneratorP.Generator scaledEvents(long keys) {
        return (r, time, out) -> {
            long value = Records.value(r) * 3 + 1;
            if (value % 8 != 0) {
                out.accept(new Graph.Event(Records.key(r, keys), value, time));
            }
        };
    }

    private static GeneratorP.Generator words() {
        return (r, time, out) -> {
            String line = Records.line(r);
            int start = 0;
            for (int end; (end = line.indexOf(' ', start)) >= 0; start = end + 1) {
                out.accept(new Graph.Event(line.substring(start, end), 0, time));
            }
            out.accept(new Graph.Event(line.substring(start), 0, time));
        };
    }

    /** Jet's {@code mapStateful} is slower: it reorders its keys on each access, for expiry. */
    private static final class Levels extends AbstractProcessor {
        private final Map<Object, long[]> totals = new HashMap<>();

        @Override
        protected boolean tryProcess(int ordinal, Object item) {
            Graph.Event event = (Graph.Event) item;
            long[] total = totals.computeIfAbsent(event.key(), unseen -> new long[1]);
            long level = (total[0] + event.value()) / LEVEL_STEP;
            if (level > total[0] / LEVEL_STEP
                    && !tryEmit(new Graph.Result(event.key(), 0, 0, new long[] {level, 0, 0}))) {
                return false;
            }
            total[0] += event.value();
            return true;
        }
    }

    /** Digests one worker's results. */
    private static final class Tally extends AbstractProcessor {
        private long results;
        private long checksum;

        @Override
        protected boolean tryProcess(int ordinal, Object item) {
            Graph.Result r = (Graph.Result) item;
            long key = r.key() instanceof String word ? Records.wordKey(word) : (Long) r.key();
            long[] t = r.totals();
            results++;
            checksum += Records.digest(new long[] {key, r.start(), r.end(), t[0], t[1], t[2]});
            return true;
        }

        @Override
        public boolean tryProcessWatermark(Watermark watermark) {
            return true;
        }

        @Override
        public boolean complete() {
            RESULTS.addAndGet(results);
            CHECKSUM.addAndGet(checksum);
            FINISHED.accumulateAndGet(System.nanoTime(), Math::max);
            return true;
        }
    }
}
