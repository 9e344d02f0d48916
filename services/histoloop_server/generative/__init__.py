"""The generative service: trains the CVAE-GAN and the autoencoder, and makes pictures and latents with them."""
