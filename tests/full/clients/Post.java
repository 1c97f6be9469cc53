import java.net.URI;
import java.net.http.*;

public class Post {
  public static void main(String[] args) throws Exception {
    var request = HttpRequest.newBuilder(URI.create(args[0]))
        .header("Content-Type", "application/json")
        .header("Idempotency-Key", args[1])
        .POST(HttpRequest.BodyPublishers.ofString(args[2]))
        .build();
    var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
    System.out.print(response.body());
  }
}
