import static com.hazelcast.jet.core.Edge.between;
import static com.hazelcast.jet.core.Partitioner.HASH_CODE;

import com.hazelcast.function.FunctionEx;
import com.hazelcast.function.SupplierEx;
import com.hazelcast.function.ToLongFunctionEx;
import com.hazelcast.jet.aggregate.AggregateOperation;
import com.hazelcast.jet.aggregate.AggregateOperation1;
import com.hazelcast.jet.core.DAG;
import com.hazelcast.jet.core.Edge;
import com.hazelcast.jet.core.Processor;
import com.hazelcast.jet.core.SlidingWindowPolicy;
import com.hazelcast.jet.core.TimestampKind;
import com.hazelcast.jet.core.Vertex;
import com.hazelcast.jet.core.function.KeyedWindowResultFunction;
import com.hazelcast.jet.core.processor.Processors;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/**
 * A chain of Jet's stock processors, built with the Core API.
 *
 * <p>The Pipeline API would wrap each record, shuffle it before the first stage of a window, and
 * serialise keys to partition them. One member needs none of that.
 */
final class Graph {
    /** The key is boxed once, here, and not at each look-up. */
    record Event(Object key, long value, long time) {}

    /** The three aggregates are in {@code totals}. */
    record Result(Object key, long start, long end, long[] totals) {}

    private static final FunctionEx<Event, Object> KEY = Event::key;
    private static final List<FunctionEx<?, ?>> KEYS = List.of(KEY);
    private static final List<ToLongFunctionEx<?>> TIMES =
            List.of((ToLongFunctionEx<Event>) Event::time);
    private static final KeyedWindowResultFunction<Object, long[], Result> TO_RESULT =
            (start, end, key, totals, isEarly) -> new Result(key, start, end, totals);

    private final DAG dag = new DAG();
    private final int workers;
    private Vertex last;

    Graph(int workers, SupplierEx<Processor> source) {
        this.workers = workers;
        last = dag.newVertex("source", source).localParallelism(workers);
    }

    /** Count, sum and, if asked for, max. Adding to it makes no garbage. */
    private static AggregateOperation1<Event, long[], long[]> totals(boolean withMax) {
        return AggregateOperation.withCreate(() -> new long[3])
                .<Event>andAccumulate(
                        (totals, event) -> {
                            totals[0]++;
                            totals[1] += event.value();
                            if (withMax) {
                                totals[2] = Math.max(totals[2], event.value());
                            }
                        })
                .andCombine(
                        (totals, other) -> {
                            totals[0] += other[0];
                            totals[1] += other[1];
                            totals[2] = Math.max(totals[2], other[2]);
                        })
                .<long[]>andExport(long[]::clone)
                .andFinish(totals -> totals);
    }

    /** Aggregates each partition's frames where they are, and exchanges the partial results. */
    Graph windowInTwoStages(SlidingWindowPolicy windows, boolean withMax) {
        var totals = totals(withMax);
        FunctionEx<Map.Entry<Object, ?>, Object> key = Map.Entry::getKey;
        return then(
                        Processors.accumulateByFrameP(
                                KEYS, TIMES, TimestampKind.EVENT, windows, totals),
                        Edge::isolated)
                .then(
                        Processors.combineToSlidingWindowP(windows, totals, TO_RESULT),
                        edge -> edge.partitioned(key, HASH_CODE));
    }

    /** Exchanges the records, which is faster when few of them share a key and a window. */
    Graph windowInOneStage(SlidingWindowPolicy windows) {
        return byKey(
                Processors.aggregateToSlidingWindowP(
                        KEYS, TIMES, TimestampKind.EVENT, windows, 0, totals(false), TO_RESULT));
    }

    Graph sessions(long gap) {
        return byKey(
                Processors.aggregateToSessionWindowP(
                        gap, 0, TIMES, KEYS, totals(false), TO_RESULT));
    }

    /** Keeps a total for each key, and sends each event on under one of fewer keys. */
    Graph keepingTotals(long fewer) {
        return byKey(
                Processors.<Event, Object, long[], Event>mapStatefulP(
                        Long.MAX_VALUE,
                        KEY,
                        Event::time,
                        (SupplierEx<long[]>) () -> new long[1],
                        (total, key, event) -> {
                            total[0] += event.value();
                            return new Event((Long) key % fewer, event.value(), event.time());
                        },
                        null,
                        null));
    }

    Graph byKey(SupplierEx<Processor> processor) {
        return then(processor, edge -> edge.partitioned(KEY, HASH_CODE));
    }

    DAG sink(SupplierEx<Processor> sink) {
        return then(sink, Edge::isolated).dag;
    }

    private Graph then(SupplierEx<Processor> processor, UnaryOperator<Edge> routing) {
        Vertex vertex = dag.newUniqueVertex("step", processor).localParallelism(workers);
        dag.edge(routing.apply(between(last, vertex)));
        last = vertex;
        return this;
    }
}
