import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Arguments: a token, then pairs of a URL and a body. Prints each response's body on a line. */
class Post {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        for (int index = 1; index < arguments.length; index += 2) {
            var request = HttpRequest.newBuilder(URI.create(arguments[index]))
                .header("Authorization", "Bearer " + arguments[0])
                .POST(HttpRequest.BodyPublishers.ofString(arguments[index + 1]))
                .build();
            System.out.println(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
        }
    }
}
