import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.java.functions.KeySelector;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Aggregates each pane before the exchange, which the DataStream API does not do by itself. */
final class LocalPanes<T, K> extends AbstractStreamOperator<Tuple2<K, long[]>>
        implements OneInputStreamOperator<T, Tuple2<K, long[]>> {
    private final long width;
    private final KeySelector<T, K> key;
    private final AggregateFunction<T, long[], ?> aggregate;
    private final TreeMap<Long, Map<K, long[]>> panes = new TreeMap<>();
    private long currentStart = Long.MIN_VALUE;
    private Map<K, long[]> current;

    LocalPanes(long width, KeySelector<T, K> key, AggregateFunction<T, long[], ?> aggregate) {
        this.width = width;
        this.key = key;
        this.aggregate = aggregate;
    }

    @Override
    public void processElement(StreamRecord<T> record) throws Exception {
        long time = record.getTimestamp();
        if (time < currentStart || time >= currentStart + width) {
            currentStart = time - time % width;
            current = panes.computeIfAbsent(currentStart, start -> new HashMap<>());
        }
        K found = key.getKey(record.getValue());
        long[] totals = current.get(found);
        if (totals == null) {
            totals = aggregate.createAccumulator();
            current.put(found, totals);
        }
        aggregate.add(record.getValue(), totals);
    }

    @Override
    public void processWatermark(Watermark mark) throws Exception {
        while (!panes.isEmpty() && panes.firstKey() + width - 1 <= mark.getTimestamp()) {
            Map.Entry<Long, Map<K, long[]>> pane = panes.pollFirstEntry();
            StreamRecord<Tuple2<K, long[]>> record = new StreamRecord<>(null, pane.getKey());
            pane.getValue()
                    .forEach((it, totals) -> output.collect(record.replace(Tuple2.of(it, totals))));
        }
        super.processWatermark(mark);
    }
}
