import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.io.JsonStringEncoder;
import com.fasterxml.jackson.core.io.NumberOutput;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** Streams an output's scores into the totals of the nodes, and builds no object for any. */
final class Scores {
  static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();
  private static final int FRAMING_BYTES = 5;
  private static final byte[] AFTER_ID = "\",\"probabilities\":".getBytes(UTF_8);

  private record Key(byte[] name, byte[] opening, int[] lineage) {}

  final double[] totals;
  /** A binary map, written as JSON while it is read. It stays empty for other layouts. */
  final ByteBuffer asJson = ByteBuffer.allocate(1 << 16);
  private final Key[] lastKeys = new Key[1000];
  private final String layout;
  private final Map<String, int[]> lineages = new HashMap<>();
  private final int[] parents;
  private final int[] placesInOrder;

  Scores(Job job) {
    var nodes = job.nodes();
    var places = new HashMap<String, Integer>();
    layout = job.layout();
    totals = new double[nodes.size()];
    parents = new int[nodes.size()];
    for (int place = 0; place < nodes.size(); place++) {
      var node = nodes.get(place);
      places.put(node.name(), place);
      lineages.put(node.name().intern(), node.lineage()); // As Jackson interns field names.
      for (int child : node.children()) {
        parents[child] = place;
      }
    }
    placesInOrder =
        job.classes() == null ? null : job.classes().stream().mapToInt(places::get).toArray();
  }

  /** Fills {@code totals}, and gives the id. */
  String read(byte[] output) {
    Arrays.fill(totals, 0);
    var id =
        switch (layout) {
          case "avro" -> readAvro(afterFraming(output));
          case "protobuf" -> readProtobuf(afterFraming(output));
          case "avro-map" -> readAvroMap(afterFraming(output));
          case "protobuf-map" -> readProtobufMap(afterFraming(output));
          default -> readJson(output);
        };
    if (placesInOrder != null) { // Every leaf has a score, so one pass up the tree is cheapest.
      for (int place = totals.length - 1; place > 0; place--) {
        totals[parents[place]] += totals[place];
      }
    }
    totals[0] = 1;
    return id;
  }

  private String readJson(byte[] output) {
    String id = null;
    try (var parser = JSON.createParser(output)) {
      parser.nextToken();
      for (String field; (field = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        switch (field) {
          case "id" -> id = parser.getText();
          case "probabilities" -> readScores(parser);
          case "outputs" -> readTensors(parser);
          default -> parser.skipChildren();
        }
      }
    } catch (IOException fault) {
      throw new UncheckedIOException(fault);
    }
    return id;
  }

  private void readScores(JsonParser parser) throws IOException {
    if (parser.currentToken() == JsonToken.START_OBJECT) {
      for (String name; (name = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        add(name, parser.getDoubleValue());
      }
    } else if (placesInOrder != null) {
      for (int column = 0; parser.nextToken() != JsonToken.END_ARRAY; column++) {
        totals[placesInOrder[column]] = parser.getDoubleValue();
      }
    } else {
      while (parser.nextToken() != JsonToken.END_ARRAY) {
        readObject(parser);
      }
    }
  }

  private void readObject(JsonParser parser) throws IOException {
    String name = null;
    double score = 0;
    for (String field; (field = parser.nextFieldName()) != null; ) {
      parser.nextToken();
      switch (field) {
        case "label" -> name = parser.getText();
        case "score" -> score = parser.getDoubleValue();
        default -> parser.skipChildren();
      }
    }
    add(name, score);
  }

  private void readTensors(JsonParser parser) throws IOException {
    for (boolean first = true; parser.nextToken() != JsonToken.END_ARRAY; first = false) {
      for (String field; (field = parser.nextFieldName()) != null; ) {
        parser.nextToken();
        if (first && field.equals("data")) {
          readScores(parser);
        } else {
          parser.skipChildren();
        }
      }
    }
  }

  private void add(String name, double score) {
    int[] lineage = lineages.get(name);
    if (lineage != null) {
      for (int place : lineage) {
        totals[place] += score;
      }
    }
  }

  // The benchmark's schemas are read by hand, which spares a library's object for each number.
  private String readAvro(ByteBuffer payload) {
    var id = readText(payload, readVarint(payload) / 2);
    readFloats(payload, readVarint(payload) / 2);
    return id;
  }

  private String readProtobuf(ByteBuffer payload) {
    payload.getShort(); // The message's index, and the id's tag.
    var id = readText(payload, readVarint(payload));
    payload.get(); // The scores' tag.
    readFloats(payload, readVarint(payload) / Float.BYTES);
    return id;
  }

  private String readAvroMap(ByteBuffer payload) {
    var id = begin(readText(payload, readVarint(payload) / 2));
    for (int entry = 0, count = readVarint(payload) / 2; entry < count; entry++) {
      var key = readKey(payload, readVarint(payload) / 2, entry);
      add(key, payload.getFloat());
    }
    return id;
  }

  private String readProtobufMap(ByteBuffer payload) {
    payload.getShort();
    var id = begin(readText(payload, readVarint(payload)));
    for (int entry = 0; payload.hasRemaining(); entry++) {
      payload.get(); // The map's tag, the entry's length and the key's tag.
      readVarint(payload);
      payload.get();
      var key = readKey(payload, readVarint(payload), entry);
      payload.get();
      add(key, payload.getFloat());
    }
    return id;
  }

  private String begin(String id) {
    asJson.clear().put(Router.ID).put(JsonStringEncoder.getInstance().quoteAsUTF8(id));
    asJson.put(AFTER_ID);
    return id;
  }

  /** A model repeats its keys in order, so a key is looked up only if it is not the last one's. */
  private Key readKey(ByteBuffer payload, int length, int entry) {
    int from = payload.position();
    int to = from + length;
    var key = lastKeys[entry];
    if (key == null || !Arrays.equals(key.name, 0, key.name.length, payload.array(), from, to)) {
      var name = readText(payload, length);
      var quoted = new String(JsonStringEncoder.getInstance().quoteAsString(name));
      var opening = ((entry == 0 ? "{\"" : ",\"") + quoted + "\":").getBytes(UTF_8);
      key = lastKeys[entry] = new Key(name.getBytes(UTF_8), opening, lineages.get(name));
    }
    payload.position(to);
    return key;
  }

  private void add(Key key, float score) {
    asJson.put(key.opening).put(NumberOutput.toString(score, true).getBytes(ISO_8859_1));
    for (int place : key.lineage) {
      totals[place] += score;
    }
  }

  private void readFloats(ByteBuffer payload, int count) {
    for (int column = 0, start = payload.position(); column < count; column++) {
      totals[placesInOrder[column]] = payload.getFloat(start + column * Float.BYTES);
    }
  }

  private static ByteBuffer afterFraming(byte[] output) {
    return ByteBuffer.wrap(output).order(ByteOrder.LITTLE_ENDIAN).position(FRAMING_BYTES);
  }

  private static String readText(ByteBuffer payload, int length) {
    var text = new String(payload.array(), payload.position(), length, UTF_8);
    payload.position(payload.position() + length);
    return text;
  }

  private static int readVarint(ByteBuffer payload) {
    int number = 0;
    for (int shift = 0; ; shift += 7) {
      byte next = payload.get();
      number |= (next & 0x7f) << shift;
      if (next >= 0) {
        return number;
      }
    }
  }
}
