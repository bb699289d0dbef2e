import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** Joins decisions with labels by key in RocksDB. Either may come first; the last one counts. */
final class Join {
  static final String STORE = "entries";
  // An entry is two places, at these positions. -1 is one that has not come.
  static final int DECISION = 0;
  static final int LABEL = Integer.BYTES;
  private static final int CORRECT = 0;
  private static final int WRONG_DEPARTMENT = 1;
  private static final int WRONG_WITHIN = 2;

  private final Job job;
  private final Map<String, Integer> places = new HashMap<>();
  private final long[] counts = new long[3]; // There is one stream thread.

  Join(Job job) {
    this.job = job;
    job.nodes().forEach(node -> places.put(node.name(), places.size()));
  }

  Processor<byte[], byte[], Void, Void> labels() {
    return new ContextualProcessor<>() {
      private KeyValueStore<byte[], byte[]> store;

      @Override
      public void process(Record<byte[], byte[]> record) {
        if (store == null) {
          store = context().getStateStore(STORE);
        }
        update(store, record.key(), LABEL, places.get(label(record.value())));
      }
    };
  }

  void update(KeyValueStore<byte[], byte[]> store, byte[] id, int side, int place) {
    var stored = store.get(id);
    var entry = stored == null ? ByteBuffer.allocate(8).putLong(0, -1) : ByteBuffer.wrap(stored);
    count(entry, -1);
    count(entry.putInt(side, place), 1);
    store.put(id, entry.array());
  }

  Map<String, Long> outcomes() {
    return Map.of(
        "correct", counts[CORRECT],
        "wrong_department", counts[WRONG_DEPARTMENT],
        "wrong_within", counts[WRONG_WITHIN]);
  }

  /** The benchmark's labels all name leaves. */
  private void count(ByteBuffer entry, int sign) {
    if (entry.getInt(DECISION) < 0 || entry.getInt(LABEL) < 0) {
      return;
    }
    int[] chosen = job.nodes().get(entry.getInt(DECISION)).lineage();
    int[] truth = job.nodes().get(entry.getInt(LABEL)).lineage();
    int last = chosen.length - 1;
    boolean correct = last < 0 || (last < truth.length && truth[last] == chosen[last]);
    counts[correct ? CORRECT : truth[0] == chosen[0] ? WRONG_WITHIN : WRONG_DEPARTMENT] += sign;
  }

  private static String label(byte[] value) {
    try (var parser = Scores.JSON.createParser(value)) {
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; parser.skipChildren()) {
        parser.nextToken();
        if (field.equals("label")) {
          return parser.getText();
        }
      }
      return null;
    } catch (IOException fault) {
      throw new UncheckedIOException(fault);
    }
  }
}
