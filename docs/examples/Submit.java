// java Submit.java order-77
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;

public class Submit {
  public static void main(String[] args) throws InterruptedException {
    var url = System.getenv().getOrDefault("SIDECAR_URL", "http://127.0.0.1:7863") + "/submits";
    var client = HttpClient.newHttpClient();
    var request = HttpRequest.newBuilder(URI.create(url))
        .timeout(Duration.ofMinutes(1))
        .header("Content-Type", "application/json")
        .header("Idempotency-Key", args[0])
        .POST(HttpRequest.BodyPublishers.ofString("""
            {"path": "/v1/video-1.0/generate", "body": {"prompt": "A kite over a beach"}}"""))
        .build();

    // Repeat the same call while no answer comes, or the answer has a Retry-After.
    for (int tries = 0; tries < 10; tries++) {
      try {
        var response = client.send(request, HttpResponse.BodyHandlers.ofString());
        if (response.statusCode() == 200) {
          System.out.println(response.body());
          return;
        }
        var seconds = response.headers().firstValueAsLong("Retry-After");
        if (seconds.isEmpty()) fail(response.body());
        Thread.sleep(seconds.getAsLong() * 1000);
      } catch (IOException noAnswer) {
        Thread.sleep(1000);
      }
    }
    fail("No outcome yet. Run this again with the same key.");
  }

  static void fail(String message) {
    System.err.println(message);
    System.exit(1);
  }
}
