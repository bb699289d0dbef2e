import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.io.JsonStringEncoder;
import com.fasterxml.jackson.core.io.NumberOutput;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** Descends, and joins the message from parts that were encoded once. */
final class Router extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
  private static final String DECISION_HEADER = "taxoroute.decision";
  static final byte[] ID = utf8("{\"id\":\"");
  private static final byte[] OFFSET = utf8(",\"offset\":");
  private static final byte[] MESSAGE = utf8(",\"message\":");

  private final Job job;
  private final Join join;
  private final Job.Node[] nodes;
  private final Scores scores;
  private final double[] totals;
  private final byte[][] asChosen;
  private final byte[][] asNext;
  private final byte[] afterNext;
  private final byte[] noNext;
  private final ByteBuffer message = ByteBuffer.allocate(4096);
  private KeyValueStore<byte[], byte[]> store;

  Router(Job job, Join join) {
    this.job = job;
    this.join = join;
    nodes = job.nodes().toArray(Job.Node[]::new);
    scores = new Scores(job);
    totals = scores.totals;
    asChosen = new byte[nodes.length][];
    asNext = new byte[nodes.length][];
    var next = ",\"policy\":\"" + job.policy() + "\",\"model\":\"default\",\"next\":";
    var source = ",\"source\":{\"topic\":\"" + job.outputs() + "\",\"partition\":";
    afterNext = utf8(",\"threshold\":" + job.threshold() + "}" + source);
    noNext = utf8(next + "null" + source);
    for (int place = 0; place < nodes.length; place++) {
      var node = nodes[place];
      var fields = node.fields().toString();
      asChosen[place] = utf8("\"," + fields.substring(1, fields.length() - 1) + ",\"confidence\":");
      asNext[place] = utf8(next + "{\"node\":" + node.fields().get("node") + ",\"confidence\":");
    }
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    super.init(context);
    store = job.labels() == null ? null : context.getStateStore(Join.STORE);
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    var id = scores.read(record.value());
    int place = 0;
    int next = likeliestChild(place);
    while (next > 0 && totals[next] >= job.threshold() - 1e-7) {
      place = next;
      next = likeliestChild(place);
    }
    writeDecision(id, place, next);
    var routed = record.value();
    if (job.original()) {
      message.put((byte) '}');
      record.headers().add(DECISION_HEADER, Arrays.copyOf(message.array(), message.position()));
    } else {
      var written = scores.asJson;
      routed =
          written.position() == 0
              ? inEnvelope(routed, routed.length)
              : inEnvelope(written.put((byte) '}').put((byte) '}').array(), written.position());
    }
    var now = context().currentSystemTimeMs();
    var topic = nodes[place].topic();
    context().forward(new Record<>(record.key(), routed, now, record.headers()), topic);
    if (store != null) {
      join.update(store, record.key(), Join.DECISION, place);
    }
  }

  /** 0 at a leaf. */
  private int likeliestChild(int place) {
    int best = 0;
    for (int child : nodes[place].children()) {
      if (best == 0 || totals[child] > totals[best] + 1e-9) {
        best = child;
      }
    }
    return best;
  }

  private void writeDecision(String id, int place, int next) {
    message.clear().put(ID).put(JsonStringEncoder.getInstance().quoteAsUTF8(id));
    message.put(asChosen[place]).put(confidence(place));
    if (next == 0) {
      message.put(noNext);
    } else {
      message.put(asNext[next]).put(confidence(next)).put(afterNext);
    }
    var source = context().recordMetadata().orElseThrow();
    putWhole(source.partition()).put(OFFSET);
    putWhole(source.offset()).put((byte) '}');
  }

  /** The output is copied once, straight into the array that is sent. */
  private byte[] inEnvelope(byte[] output, int length) {
    int head = message.put(MESSAGE).position();
    var routed = ByteBuffer.allocate(head + length + 1);
    return routed.put(message.array(), 0, head).put(output, 0, length).put((byte) '}').array();
  }

  private ByteBuffer putWhole(long number) {
    return message.position(NumberOutput.outputLong(number, message.array(), message.position()));
  }

  private byte[] confidence(int place) {
    return utf8(NumberOutput.toString(Math.min(totals[place], 1), true));
  }

  private static byte[] utf8(String text) {
    return text.getBytes(UTF_8);
  }
}
